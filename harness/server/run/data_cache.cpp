#include "harness/server/run/data_cache.hpp"

#include <algorithm>
#include <cstring>

#include "reference/data.hpp"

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
  Weights key = values_of(weights);
  if (key.experts)
    key.experts = {.count = key.experts->count, .inner = key.experts->inner, .probe = key.experts->probe};
  return weights_.get(key, bytes,
                      [&] { return std::make_shared<const reference::Matrix>(operation_of(weights)->weights()); });
}

std::shared_ptr<reference::Pool> DataCache::pool(const Weights& weights, reference::XFamily family, std::uint64_t seed,
                                                 Candidate* changer) {
  // Each row goes to further experts under each routing.
  const std::int64_t results = weights.experts ? 2 * std::min(weights.experts->count, 4 * weights.experts->top_k) : 1;
  const auto bytes = static_cast<std::size_t>(reference::kPoolRows * ((16 * results * weights.n) + (2 * weights.k)));
  auto& pools = family == reference::XFamily::kIdentity ? identity_pools_ : pools_;
  const PoolKey key{values_of(weights), family, seed, changer};
  return pools.get(key, bytes, [&] { return make_pool(key); });
}

std::shared_ptr<reference::Pool> DataCache::make_pool(const PoolKey& key) {
  const std::shared_ptr<const reference::Matrix> given = weights(key.weights);
  if (key.changer == nullptr) return operation_of(key.weights)->pool(given, key.family, key.seed);
  const auto kept = kept_.get({.weights = key.weights, .changer = key.changer}, given->bytes(), [&] {
    return std::make_shared<const reference::Matrix>(key.changer->kept_weights(*given).values);
  });
  // Integers that have changed no longer sum exactly.
  Weights described = key.weights;
  if (holds_integers(described.family) && std::memcmp(kept->data(), given->data(), given->bytes()) != 0)
    described.family = reference::WeightFamily::kNormal;
  return operation_of(described)->pool(kept, key.family, key.seed);
}

}  // namespace thinmm::harness
