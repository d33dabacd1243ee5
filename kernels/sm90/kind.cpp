#include "sm90/kind.hpp"

#include <algorithm>
#include <stdexcept>

#include "sm90/configs.hpp"

namespace thinmm::sm90 {

const Kind& kind_of(Kernel kernel) {
  switch (kernel) {
    case Kernel::kStream:
      return stream_kind();
    case Kernel::kPacked:
      return packed_kind();
    case Kernel::kPlain:
      return plain_kind();
    case Kernel::kWide:
      return wide_kind();
    case Kernel::kLibrary:
    case Kernel::kGeneral:
      break;
  }
  throw std::logic_error("Only the Hopper kernels have a descriptor.");
}

std::size_t config_index(Config config) {
  if (kind_of(config.kernel).splits_at_launch) config.split = 1;
  return std::ranges::find(kConfigs, config) - kConfigs.begin();
}

bool is_compiled(const Route& route) {
  return !route.is_hopper_kernel() || config_index(route.config) != kConfigs.size();
}

}  // namespace thinmm::sm90
