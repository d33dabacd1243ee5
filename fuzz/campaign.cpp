#include "fuzz/campaign.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/properties.hpp"
#include "harness/client/run_case.hpp"
#include "support/input_error.hpp"
#include "support/stopwatch.hpp"

namespace thinmm::fuzz {
namespace {

using harness::Outcome;
using harness::Verdict;
using harness::Worker;

// The sizes at which kernels change their tile or their route.
std::vector<TokenClass> token_classes() {
  return {{0, "0"},      {1, "1"},        {8, "2-8"},       {16, "9-16"},       {32, "17-32"},
          {64, "33-64"}, {128, "65-128"}, {256, "129-256"}, {INT64_MAX, "257+"}};
}

std::vector<Tally> chosen_properties(const Profile& profile, const std::vector<std::string>& wanted) {
  const std::vector<std::string> known = property_names();
  const std::vector<std::string> possible = properties_for(profile);
  for (const std::string& name : wanted) {
    if (std::ranges::count(known, name) == 0) {
      throw support::InputError(
          fmt::format("unknown property {}; {}", support::in_quotes(name), support::suggest(name, known)));
    }
    if (std::ranges::count(possible, name) == 0) {
      throw support::InputError(fmt::format("the property '{}' does not apply to this candidate and level", name));
    }
  }
  std::vector<Tally> tallies;
  for (const std::string& name : possible) {
    if (wanted.empty() || std::ranges::count(wanted, name) > 0) tallies.push_back({.name = name});
  }
  return tallies;
}

void note_failure(Worker& worker, const std::string& property, const Case& test, const Verdict& verdict,
                  const FuzzOptions& options, FuzzReport& report) {
  const Shrunk shrunk = shrink(worker, test, verdict, options.shrink_seconds, options.deadline_seconds);
  report.failures.push_back(
      {.property = property, .shrunk = shrunk, .rerun = save_failure(shrunk.test, shrunk.verdict, options.rerun)});
}

// Which routes a plan lists depends on its format and flags.
void note_listed_routes(Worker& worker, const FuzzOptions& options, FuzzReport& report) {
  const Weights packed{.n = 64, .k = 8192};
  std::vector<Weights> kinds(5, packed);
  kinds[1].family = reference::WeightFamily::kWideRange;
  kinds[2].dtype = reference::Dtype::kF32;
  kinds[3].compact = true;
  kinds[4].batch_invariant = true;
  for (const Weights& weights : kinds) {
    try {
      for (const std::string& route : list_routes(worker, weights)) report.calls_by_route.try_emplace(route, 0);
    } catch (const harness::WorkerFailure& failure) {
      note_failure(worker, "bounds", single_call(weights, {}), verdict_of(failure), options, report);
      return;
    }
  }
}

void count(const Verdict& verdict, Tally& property, FuzzReport& report) {
  for (Tally* tally : {&property, &report.total}) {
    ++(verdict.outcome == Outcome::kSkipped ? tally->skipped : tally->cases);
  }
  for (const harness::CallRecord& call : verdict.calls) {
    std::ranges::lower_bound(report.token_classes, call.m, {}, &TokenClass::last)->calls += call.repeats;
    if (!call.route.empty()) report.calls_by_route[call.route] += call.repeats;
  }
}

}  // namespace

Profile profile_of(Worker& worker, const FuzzOptions& options) {
  Profile profile{.on_gpu = worker.options().device == harness::DeviceKind::kCuda,
                  .traits = worker.traits(),
                  .level = options.level,
                  .workload = worker.options().workload,
                  .token_counts = options.token_counts};
  for (const reference::Layer& layer : profile.workload.projections()) {
    profile.layers.push_back(reference::weights_of(layer, options.seed));
  }
  if (!profile.traits.has_projection) return profile;
  const Case other_shape = reference::single_call({.n = 384, .k = 256}, {}, options.level);
  profile.layers_only = profile.traits.workload_only ||
                        run_case(worker, other_shape, options.deadline_seconds).outcome == Outcome::kSkipped;
  return profile;
}

FuzzReport run_campaign(Worker& worker, const FuzzOptions& options,
                        const std::function<void(const FuzzReport&)>& on_case) {
  const Profile profile = profile_of(worker, options);
  FuzzReport report{.properties = chosen_properties(profile, options.properties),
                    .token_classes = token_classes(),
                    .layers_only = profile.layers_only};
  if (profile.traits.ours && profile.traits.has_projection) note_listed_routes(worker, options, report);

  const support::Stopwatch watch;
  for (std::int64_t turn = 0; turn < options.cases && (turn == 0 || watch.seconds() < options.seconds); ++turn) {
    // By turn rather than by index, so that every shard has every property.
    Tally& property = report.properties[turn % std::ssize(report.properties)];
    const Case test = generate(property.name, profile, options.seed, (turn * options.shards) + options.shard);
    const Verdict verdict = run_case(worker, test, options.deadline_seconds);
    count(verdict, property, report);
    if (verdict.failed()) note_failure(worker, property.name, test, verdict, options, report);
    if (on_case) on_case(report);
    if (std::ssize(report.failures) >= options.failures) break;
  }
  return report;
}

bool FuzzReport::verified_anything() const {
  return std::ranges::any_of(token_classes,
                             [](const TokenClass& tokens) { return tokens.last > 0 && tokens.calls > 0; }) ||
         std::ranges::any_of(properties,
                             [](const Tally& tally) { return tally.name.ends_with("round-trip") && tally.cases > 0; });
}

}  // namespace thinmm::fuzz
