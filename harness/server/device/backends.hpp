// What the implementations of Device share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "harness/server/device/device.hpp"

namespace thinmm::harness {

// To at least one unit.
constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return std::max<std::size_t>((bytes + unit - 1) / unit, 1) * unit;
}

std::unique_ptr<Device> open_cuda_device();

// Device::allocate_fenced on the current GPU.
Memory allocate_fenced_on_gpu(std::size_t bytes);

}  // namespace thinmm::harness
