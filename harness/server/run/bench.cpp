#include "harness/server/run/bench.hpp"

#include <charconv>

#include "harness/server/device/turn.hpp"
#include "harness/server/run/route_samples.hpp"
#include "support/input_error.hpp"

namespace thinmm::harness {

using reference::Weights;

Bench::Bench(Device& device, Candidate& candidate, DataCache& data, reference::Workload workload)
    : candidate_(&candidate), data_(&data), workload_(std::move(workload)), pool_(device) {
  for (auto& stream : streams_) stream = device.make_stream();
}

std::shared_ptr<PreparedPlan> Bench::prepare(const Weights& weights, Stream& stream, Memory home) {
  auto prepared = std::make_shared<PreparedPlan>();
  prepared->w = SealedMatrix(pool_, {weights.stored_rows(), weights.k, weights.dtype}, weights.layout,
                             data_->weights(weights)->data(), stream, std::move(home));
  const GuardedMatrix& w = prepared->w.matrix();
  const auto arguments = operation_of(weights)->stage_plan(w.placed(), device().plan_flags());
  prepared->plan = std::move(candidate_->prepare({{weights.layer, arguments}}, stream.handle()).at(0));
  if (weights.compact) {
    // From another stream: prepare has promised to be done with the source.
    device().fill(w.whole().data(), kAroundInput, w.whole().bytes(), side_stream());
    side_stream().sync();
    prepared->w = {};
  }
  stream.sync();
  return prepared;
}

std::shared_ptr<PreparedPlan> Bench::cached_plan(const Weights& weights, int slot, Stream& stream) {
  PlanKey key{weights, slot};
  key.first.route.clear();
  if (weights.experts) key.first.experts->top_k = 0;  // an argument of each call, which one plan must serve
  const auto bytes =
      static_cast<std::size_t>(weights.stored_rows() * (weights.k + weights.layout.pad) * size_of(weights.dtype));
  return plans_.get(key, bytes, [&] { return prepare(weights, stream); });
}

std::vector<std::string> Bench::routes(const Plan& plan) const {
  if (!candidate_->traits().ours || plan.handle() == nullptr) return {};
  return sample_routes(*candidate_, plan);
}

void Bench::force_route(const Plan& plan, const std::string& route) const {
  if (!candidate_->traits().ours || plan.handle() == nullptr) return;
  std::string name = route;
  if (route.starts_with('#')) {
    std::size_t index = 0;
    std::from_chars(route.data() + 1, route.data() + route.size(), index);
    const std::vector<std::string> names = routes(plan);
    name = names.empty() ? "" : names[index % names.size()];
  }
  if (harness::force_route(*candidate_, plan, name.empty() ? nullptr : name.c_str()) != THINMM_OK) {
    throw support::InputError("the case forces the route " + support::in_quotes(name) +
                              ", which its plan does not have on this device");
  }
}

std::string Bench::route_of(const Plan& plan, const reference::CallArguments& call) const {
  const bool empty = std::visit([](const auto& arguments) { return arguments.m == 0; }, call);
  return candidate_->traits().ours && !empty ? harness::route_of(*candidate_, plan, call) : "";
}

}  // namespace thinmm::harness
