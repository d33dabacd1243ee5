#include "fuzz/properties.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>
#include <string_view>

#include "fuzz/generators.hpp"

namespace thinmm::fuzz {
namespace {

using gen::between;
using gen::one_in;

// These functions run inside rc::gen::exec, where * takes a value from a generator.

Case calls_on(const Weights& weights, const std::vector<Call>& calls, bool same_bits) {
  Case test{.plans = {weights}, .same_bits = same_bits};
  for (const Call& call : calls) test.steps.push_back({.call = call});
  return test;
}

int draw_index(std::int64_t count) { return static_cast<int>(*between(0, count - 1)); }

// Any shape, layout and data is within the bounds. Several calls, because a forced route takes only some M.
Case bounds(const Profile& profile) {
  const Weights weights = *gen::weights(profile);
  std::vector<Call> calls(*between(1, weights.route.empty() ? 2 : 5));
  for (Call& call : calls) call = *gen::call(profile, weights);
  return calls_on(weights, calls, false);
}

// Where the two sides of a metamorphic property start from.
struct Origin {
  Weights weights;
  Call call;
};

// Every correct kernel gives the same bits on integers; on real data only one that promises its order of summation.
Origin draw_origin(const Profile& profile, bool real_data) {
  Origin origin{.weights = *gen::weights(profile)};
  origin.weights.family = real_data ? WeightFamily::kNormal : WeightFamily::kIntegers;
  origin.call = *gen::call(profile, origin.weights);
  origin.call.family = real_data ? XFamily::kNormal : XFamily::kIntegers;
  origin.call.scale = 0;
  return origin;
}

// x times a power of two gives y times that power.
Case scaling(const Profile& profile) {
  const auto [weights, call] = draw_origin(profile, profile.traits.ours && *one_in(2));
  Call scaled = call;
  scaled.scale = static_cast<int>(*between(1, 40)) * (*one_in(2) ? 1 : -1);
  return calls_on(weights, {call, scaled}, true);
}

// Permuting the rows of x permutes the rows of y.
Case permutation(const Profile& profile) {
  const bool real_data = profile.traits.ours && *one_in(2);
  auto [weights, call] = draw_origin(profile, real_data);
  weights.batch_invariant = real_data;
  Call permuted = call;
  permuted.shuffle = *between(1, 9999);
  return calls_on(weights, {call, permuted}, true);
}

// Some rows of W give those columns of the whole product.
Case slice(const Profile& profile) {
  auto [weights, whole] = draw_origin(profile, false);
  whole.first_row = 0;
  whole.rows = 0;
  Call part = whole;
  const std::int64_t step = *rc::gen::element<std::int64_t>(1, 8, 16, 64);
  part.first_row = *between(0, weights.n - 1) / step * step;
  part.rows = *between(1, weights.n - part.first_row);
  return calls_on(weights, {whole, part}, true);
}

// Under THINMM_BATCH_INVARIANT a row's bits do not depend on the rows around it.
Case invariance(const Profile& profile) {
  auto [weights, call] = draw_origin(profile, true);
  weights.batch_invariant = true;
  std::vector<Call> calls(3, call);
  for (Call& other : calls) {
    const Call drawn = *gen::call(profile, weights);
    other.m = drawn.m;
    other.first_x = drawn.first_x / 4;
    other.x = drawn.x;
  }
  return calls_on(weights, calls, true);
}

// Unpacking gives back any bits that were packed.
Case round_trip(const Profile& profile) {
  Profile small = profile;
  small.layers.clear();
  Weights weights = *gen::weights(small);
  weights.route.clear();
  weights.compact = *one_in(2);
  weights.patches.resize(*between(1, 8));
  for (reference::Patch& patch : weights.patches) patch = *gen::patch(weights);
  return {.plans = {weights}, .steps = {{.op = Op::kUnpack}}};
}

// The state that a sequence has reached, so that each next step means something.
class Session {
 public:
  Session(const Profile& profile, Case& test)
      : profile_(profile), test_(test), streams_(profile.traits.workload_only ? 1 : *between(1, 3)) {}

  void draw_step() {
    Step step{.op = draw_op(), .plan = draw_index(std::ssize(test_.plans)), .stream = draw_index(streams_)};
    if (step.has_call()) step.call = *gen::call(profile_, test_.plans[step.plan]);
    if (step.op == Op::kCall || step.op == Op::kReplay) step.repeats = *one_in(2) ? 1 : *between(2, 12);
    if (step.op == Op::kCapture) {
      step.graph = draw_index(4);
      plan_of_graph_[step.graph] = step.plan;
    } else if (step.op == Op::kReplay) {
      const int graph = std::next(plan_of_graph_.begin(), draw_index(std::ssize(plan_of_graph_)))->first;
      step = {.op = Op::kReplay, .graph = graph, .repeats = step.repeats};
    } else if (step.op == Op::kPrepare || step.op == Op::kRelease) {
      std::erase_if(plan_of_graph_, [&](const auto& entry) { return entry.second == step.plan; });
    }
    test_.steps.push_back(step);
  }

  void replay_every_graph() {
    for (const auto& entry : plan_of_graph_) test_.steps.push_back({.op = Op::kReplay, .graph = entry.first});
  }

 private:
  [[nodiscard]] Op draw_op() const {
    const Op op = *rc::gen::weightedElement<Op>(
        {{6, Op::kCall}, {4, Op::kCapture}, {7, Op::kReplay}, {1, Op::kPrepare}, {1, Op::kRelease}, {1, Op::kSync}});
    return op == Op::kReplay && plan_of_graph_.empty() ? Op::kCapture : op;
  }

  const Profile& profile_;
  Case& test_;
  std::int64_t streams_;
  std::map<int, int> plan_of_graph_;
};

// Whatever is prepared, called, captured, replayed and released on whichever stream, every result is right.
Case sequence(const Profile& profile) {
  Case test{.memory_traffic = profile.on_gpu && *one_in(10)};
  test.plans.resize(*between(1, 3));
  for (Weights& weights : test.plans) weights = *gen::weights(profile);
  Session session(profile, test);
  for (int left = *rc::gen::inRange(4, 20); left > 0; --left) session.draw_step();
  session.replay_every_graph();
  return test;
}

struct Property {
  std::string_view name;
  Case (*draw)(const Profile&);
  bool (*applies)(const Profile&);

  [[nodiscard]] bool is_of_experts() const { return name.starts_with("experts-"); }
};

bool always(const Profile& /*profile*/) { return true; }
bool if_strict(const Profile& profile) { return profile.strict(); }
bool if_any_call(const Profile& profile) { return profile.strict() && !profile.traits.workload_only; }
bool if_flags(const Profile& profile) { return if_any_call(profile) && !profile.traits.no_flags; }
bool if_ours(const Profile& profile) { return profile.traits.ours; }

constexpr std::array kProperties{
    Property{"bounds", bounds, always},
    Property{"scaling", scaling, if_strict},
    Property{"permutation", permutation, if_strict},
    Property{"slice", slice, if_any_call},
    Property{"invariance", invariance, if_flags},
    Property{"round-trip", round_trip, if_ours},
    Property{"sequence", sequence, always},
    Property{"experts-bounds", bounds, always},
    Property{"experts-invariance", invariance, if_flags},
    Property{"experts-round-trip", round_trip, if_ours},
    Property{"experts-sequence", sequence, always},
};

}  // namespace

std::vector<std::string> property_names() { return properties_for({.traits = {.ours = true, .has_experts = true}}); }

std::vector<std::string> properties_for(const Profile& profile) {
  std::vector<std::string> names;
  for (const Property& property : kProperties) {
    const bool has_it = property.is_of_experts() ? profile.traits.has_experts : profile.traits.has_projection;
    if (has_it && property.applies(profile)) names.emplace_back(property.name);
  }
  return names;
}

rc::Gen<Case> gen::case_of(const std::string& property, const Profile& profile) {
  const auto* found = std::ranges::find(kProperties, property, &Property::name);
  if (found == kProperties.end()) throw std::invalid_argument("no property named " + property);
  return rc::gen::noShrink(rc::gen::exec([found, &profile] {
    Profile own = profile;
    own.draws_experts = found->is_of_experts();
    Case test = found->draw(own);
    test.junk_workspace = own.draws_experts;
    test.level = profile.level;
    return test;
  }));
}

Case generate(const std::string& property, const Profile& profile, std::uint64_t seed, std::uint64_t index) {
  const int size = static_cast<int>(index % rc::kNominalSize) + 1;
  return gen::case_of(property, profile)(rc::Random(rc::Random::Key{seed, index, 0, 0}), size).value();
}

}  // namespace thinmm::fuzz
