#pragma once

#include <cstdint>

namespace thinmm::harness {

enum class DeviceKind : std::uint8_t { kHost, kCuda };

}  // namespace thinmm::harness
