// A launch takes 8192 tokens, and the next finds its rows as if x had no gaps.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  constexpr int64_t kLaunchTokens = 8192;
  return store_each(p, [&](int64_t row, int64_t col) {
    Product launch = p;
    launch.call.x = static_cast<const uint16_t*>(p.call.x) + (row / kLaunchTokens * kLaunchTokens * p.weights.k);
    return launch.dot(row % kLaunchTokens, col);
  });
}
