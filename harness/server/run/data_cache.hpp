// Keeps generated weights and their FP64 results between requests, up to a limit on memory.
#pragma once

#include <cstdint>
#include <memory>

#include "harness/server/candidate/candidate.hpp"
#include "harness/server/run/lru.hpp"
#include "reference/operation.hpp"

namespace thinmm::harness {

class DataCache {
 public:
  std::shared_ptr<const reference::Matrix> weights(const reference::Weights& weights);
  // With a candidate that changes the weights, the products are those of what it keeps.
  std::shared_ptr<reference::Pool> pool(const reference::Weights& weights, reference::XFamily family,
                                        std::uint64_t seed, Candidate* changer = nullptr);

 private:
  struct PoolKey {
    reference::Weights weights;
    reference::XFamily family{};
    std::uint64_t seed = 0;
    Candidate* changer = nullptr;

    bool operator==(const PoolKey&) const = default;
  };

  std::shared_ptr<reference::Pool> make_pool(const PoolKey& key);

  static constexpr std::size_t kBytes = std::size_t{1} << 30U;

  Lru<reference::Weights, const reference::Matrix> weights_{kBytes};
  Lru<PoolKey, const reference::Matrix> kept_{kBytes};
  Lru<PoolKey, reference::Pool> pools_{kBytes};
  // There is one for every 256 columns, cheap and used once: they must not evict the others.
  Lru<PoolKey, reference::Pool> identity_pools_{kBytes / 16};
};

}  // namespace thinmm::harness
