#include "harness/client/run_case.hpp"

#include <nlohmann/json.hpp>

namespace thinmm::harness {
namespace {

using reference::Op;

constexpr double kBaseSeconds = 15;
// Its matrices may be packed one by one, however small they are, and each waits for its turns on a shared GPU.
constexpr double kSecondsOfAnExpert = 0.1;

double products_of_a_token(const reference::Weights& weights) {
  const std::int64_t rows = weights.experts ? 3 * weights.experts->inner * weights.experts->top_k : weights.n;
  return static_cast<double>(rows) * static_cast<double>(weights.k);
}

Verdict ask_for_verdict(Worker& worker, const char* name, const nlohmann::json& arguments, double deadline_seconds) {
  try {
    return worker.request(name, arguments, deadline_seconds).get<Verdict>();
  } catch (const WorkerFailure& failure) {
    return verdict_of(failure);
  }
}

}  // namespace

double deadline_for(const reference::Case& test, DeviceKind device) {
  const double products_a_second = device == DeviceKind::kHost ? 1e8 : 2e10;
  double seconds = kBaseSeconds;
  for (const reference::Weights& weights : test.plans) {
    seconds += static_cast<double>(weights.stored_rows() * weights.k) * 1e-6;
    if (weights.experts) seconds += static_cast<double>(weights.experts->count) * kSecondsOfAnExpert;
  }
  double largest_captured = 0;
  for (const reference::Step& step : test.steps) {
    const reference::Weights& weights = test.plans[static_cast<std::size_t>(step.plan)];
    const double products = products_of_a_token(weights) * static_cast<double>(step.call.m);
    if (step.op == Op::kCapture) largest_captured = std::max(largest_captured, products);
    if (step.op != Op::kCall && step.op != Op::kReplay) continue;
    const double each = (step.op == Op::kCall ? products : largest_captured) / products_a_second;
    seconds += static_cast<double>(step.repeats) * (each + 2e-3);
  }
  return seconds;
}

Verdict run_case(Worker& worker, const reference::Case& test, double deadline_seconds) {
  validate(test);
  if (test.fresh_process) worker.stop();
  if (deadline_seconds <= 0) deadline_seconds = deadline_for(test, worker.options().device);
  return ask_for_verdict(worker, "case", test, deadline_seconds);
}

Verdict run_bad_argument(Worker& worker, std::size_t index) {
  return ask_for_verdict(worker, "bad-argument", index, 4 * kBaseSeconds);
}

std::vector<std::string> list_bad_arguments(Worker& worker) {
  return worker.request("bad-arguments", {}, kBaseSeconds).get<std::vector<std::string>>();
}

Verdict tear_down(Worker& worker) {
  try {
    worker.finish();
    return {};
  } catch (const WorkerFailure& failure) {
    return verdict_of(failure);
  }
}

std::vector<std::string> list_routes(Worker& worker, const reference::Weights& weights) {
  const double deadline = 4 * deadline_for({.plans = {weights}}, worker.options().device);
  return worker.request("routes", weights, deadline).get<std::vector<std::string>>();
}

std::vector<RouteRange> route_ranges(Worker& worker, const reference::Layer& layer, const reference::Weights& weights,
                                     const std::vector<std::int64_t>& counts) {
  constexpr double kDeadlineSeconds = 600;  // real weights may have to come from a slow disk
  nlohmann::json calls = nlohmann::json::array();
  for (const std::int64_t m : counts) calls.push_back({m, layer.rows_at(m)});
  const nlohmann::json reply =
      worker.request("explain-routes", {{"weights", weights}, {"calls", calls}}, kDeadlineSeconds);
  std::vector<RouteRange> ranges;
  for (const nlohmann::json& range : reply) ranges.push_back({range.at(0), range.at(1), range.at(2), range.at(3)});
  return ranges;
}

}  // namespace thinmm::harness
