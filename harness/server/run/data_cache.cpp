#include "harness/server/run/data_cache.hpp"

#include <algorithm>

namespace thinmm::harness {
namespace {

using reference::Weights;

// Without the fields on which the values do not depend.
Weights values_of(const Weights& weights) {
  return {.n = weights.n,
          .k = weights.k,
          .dtype = weights.dtype,
          .family = weights.family,
          .seed = weights.seed,
          .source = weights.source,
          .patches = weights.patches,
          .experts = weights.experts};
}

}  // namespace

std::shared_ptr<const reference::Matrix> DataCache::weights(const Weights& weights) {
  const auto bytes = static_cast<std::size_t>(weights.stored_rows() * weights.k * size_of(weights.dtype));
  return weights_.get(values_of(weights), bytes,
                      [&] { return std::make_shared<const reference::Matrix>(operation_of(weights)->weights()); });
}

std::shared_ptr<reference::Pool> DataCache::pool(const Weights& weights, reference::XFamily family,
                                                 std::uint64_t seed) {
  // Each row goes to further experts under each routing.
  const std::int64_t results = weights.experts ? 2 * std::min(weights.experts->count, 4 * weights.experts->top_k) : 1;
  const auto bytes = static_cast<std::size_t>(reference::kPoolRows * ((16 * results * weights.n) + (2 * weights.k)));
  auto& pools = family == reference::XFamily::kIdentity ? identity_pools_ : pools_;
  return pools.get({values_of(weights), family, seed}, bytes,
                   [&] { return operation_of(values_of(weights))->pool(this->weights(weights), family, seed); });
}

}  // namespace thinmm::harness
