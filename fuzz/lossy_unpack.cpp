// libthinmm on the host, but for an unpack that loses the sign of BF16 zeros: the round-trip property must notice.
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>

#include "thinmm/ext.h"

thinmm_status thinmm_unpack(const thinmm_plan* plan, void* out, int64_t ld, void* stream) {
  const auto unpack = reinterpret_cast<decltype(&thinmm_unpack)>(dlsym(RTLD_NEXT, "thinmm_unpack"));
  const thinmm_status status = unpack(plan, out, ld, stream);
  thinmm_plan_facts facts{.struct_size = sizeof(facts)};
  thinmm_get_facts(plan, &facts);
  // The plan does not tell its shape, but this many elements lie within any pitch's span.
  auto* const first = static_cast<std::uint16_t*>(out);
  std::replace(first, first + (facts.original_bytes / 2), std::uint16_t{0x8000}, std::uint16_t{0});
  return status;
}
