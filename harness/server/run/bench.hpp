// What outlasts a case in the worker: streams, memory and prepared plans.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "harness/server/candidate/candidate.hpp"
#include "harness/server/run/data_cache.hpp"
#include "harness/server/run/guarded.hpp"
#include "harness/server/run/lru.hpp"

namespace thinmm::harness {

struct PreparedPlan {
  SealedMatrix w;  // empty for a compact plan
  std::unique_ptr<Plan> plan;
};

class Bench {
 public:
  Bench(Device& device, Candidate& candidate, DataCache& data, reference::Workload workload);

  [[nodiscard]] Device& device() const { return pool_.device(); }
  [[nodiscard]] Candidate& candidate() const { return *candidate_; }
  [[nodiscard]] DataCache& data() const { return *data_; }
  [[nodiscard]] const reference::Workload& workload() const { return workload_; }
  [[nodiscard]] FencedPool& pool() { return pool_; }
  [[nodiscard]] Stream& stream(int index) const { return *streams_.at(static_cast<std::size_t>(index)); }
  [[nodiscard]] Stream& side_stream() const { return *streams_.back(); }

  // Both throw Refusal. The plans of one case have different slots, and so are never the same plan.
  std::shared_ptr<PreparedPlan> prepare(const reference::Weights& weights, Stream& stream, Memory home = {});
  std::shared_ptr<PreparedPlan> cached_plan(const reference::Weights& weights, int slot, Stream& stream);
  // After a failure, which may have damaged them.
  void forget_plans() { plans_.clear(); }

  // These do nothing, or give nothing, unless the candidate is ours.
  [[nodiscard]] std::vector<std::string> routes(const Plan& plan) const;
  // As Weights::route says. Throws support::InputError for a name that the plan does not list.
  void force_route(const Plan& plan, const std::string& route) const;
  [[nodiscard]] std::string route_of(const Plan& plan, const reference::CallArguments& call) const;

 private:
  using PlanKey = std::pair<reference::Weights, int>;

  Candidate* candidate_;
  DataCache* data_;
  reference::Workload workload_;
  FencedPool pool_;
  std::array<std::unique_ptr<Stream>, reference::kMaxStreams + 1> streams_;
  Lru<PlanKey, PreparedPlan> plans_{std::size_t{1} << 30U};
};

}  // namespace thinmm::harness
