#include "perf/result/json.hpp"

#include "support/json_fields.hpp"

namespace thinmm::perf {

void to_json(nlohmann::json& json, Mode mode) { json = mode_name(mode); }

void from_json(const nlohmann::json& json, Mode& mode) { mode = parse_mode(json.get<std::string>()); }

void to_json(nlohmann::json& json, Verdict verdict) { json = verdict_name(verdict); }

void from_json(const nlohmann::json& json, Verdict& verdict) { verdict = parse_verdict(json.get<std::string>()); }

// A batch has thousands, so they travel as arrays.
void to_json(nlohmann::json& json, const Pair& pair) { json = {pair.baseline_us, pair.candidate_us, pair.group}; }

void from_json(const nlohmann::json& json, Pair& pair) {
  pair = {json.at(0).get<double>(), json.at(1).get<double>(), json.at(2).get<std::int64_t>()};
}

THINMM_JSON(Flush, bytes, code)
THINMM_JSON(Setup, mode, tuned, heavy_tails, candidate_flags, baseline_flags, flush, seed)
THINMM_JSON(Point, layer, m)
THINMM_JSON(FlushProbe, warm_cycles, flushed_cycles, cold_cycles)
THINMM_JSON(Environment, card, driver, cuda_runtime, cublas, candidate_version, candidate_sha256, baseline_sha256,
            l2_bytes, flush_bytes, flushes_code, flush_probe, peak_bytes_per_us, flops_per_us, empty_launch_us,
            weight_error)
THINMM_JSON(CardActivity, watched, min_sm_mhz, max_sm_mhz, memory_mhz, throttle_reasons, other_processes)
THINMM_JSON(BatchRequest, points, copies, rounds, scored)
THINMM_JSON(PointSamples, pairs, control, read_us, host_call_us, read_bytes, throttled_pairs, route)
THINMM_JSON(Rejection, defence, message)
THINMM_JSON(Batch, points, replay_cost, activity, rejections, seconds)
THINMM_JSON(KernelTime, name, time_us, share, calls)
THINMM_JSON(GraphProfile, layer, m, side, kernels)

THINMM_JSON(Estimate, value, low, high)
THINMM_JSON(Figure, layer, m, speedup, raw_speedup, baseline_us, candidate_us, floor)
THINMM_JSON(Shape, figure, n, k, pairs, copies, read_bytes, read_us, arithmetic_us, host_call_us, route)
THINMM_JSON(ModelStep, left, experts_estimated, no_gain_from)
THINMM_JSON(Result, verdict, reasons, warnings, rejections, host, mode, workload, weights, baseline, floors,
            environment, activity, replay_cost_us, replay_cost_given, control, throttled_pairs, seconds, shapes, loads,
            score, model, large_matrices, sweep, profile)

}  // namespace thinmm::perf
