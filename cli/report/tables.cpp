#include "cli/report/tables.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace thinmm::report {
namespace {

// Empty for what was not measured.
std::string time_text(double microseconds) { return microseconds > 0 ? fmt::format("{:.2f}", microseconds) : ""; }

std::string floor_text(const Figure& figure) {
  if (!figure.floor) return "";
  const Verdict verdict = figure.verdict();
  return fmt::format("{:.3f} {}", *figure.floor, verdict == Verdict::kPassed ? "ok" : verdict_name(verdict));
}

std::string labelled(const std::string& label, const std::string& value) {
  return value.empty() ? "" : label + " " + value;
}

Table without_empty_columns(Table table) {
  for (std::size_t column = table.header.size(); column-- > 0;) {
    if (std::ranges::any_of(table.rows, [&](const Row& row) { return !row.cells[column].empty(); })) continue;
    table.header.erase(table.header.begin() + column);
    table.alignment.erase(column, 1);
    for (Row& row : table.rows) row.cells.erase(row.cells.begin() + column);
  }
  return table;
}

std::string title_for(const Result& result, const std::string& title) {
  return result.host ? title + " (host figures)" : title;
}

std::string mode_text(const Result& result) {
  const std::string step = result.mode == perf::Mode::kStep ? "a whole decode step; " : "";
  if (result.host) return step + "host figures, with caches as they are: they say nothing about a GPU";
  if (result.mode == perf::Mode::kWarm) return "warm L2";
  const perf::FlushProbe& probe = result.environment.flush_probe;
  return fmt::format(
      "{}cold L2 ({} MiB, flushed by reading {} MiB){}; a read takes {:.0f} cycles flushed, {:.0f} cold, {:.0f} warm",
      step, result.environment.l2_bytes >> 20U, result.environment.flush_bytes >> 20U,
      result.environment.flushes_code ? " and cold code" : "", probe.flushed_cycles, probe.cold_cycles,
      probe.warm_cycles);
}

std::string clocks_text(const perf::CardActivity& activity) {
  if (!activity.watched) return "";
  const std::string reasons = joined(activity.throttle_reasons, ", ");
  return fmt::format("SM {} to {} MHz, memory {} MHz; throttle reasons: {}", activity.min_sm_mhz, activity.max_sm_mhz,
                     activity.memory_mhz, reasons.empty() ? "none" : reasons);
}

std::string replay_cost_text(const Result& result) {
  const Estimate& cost = result.replay_cost_us;
  if (result.replay_cost_given) return fmt::format("{:.2f} us as given, taken off both sides", cost.value);
  if (cost.value <= 0) return "";
  return fmt::format("{:.2f} us [{:.2f}, {:.2f}], taken off both sides", cost.value, cost.low, cost.high);
}

std::string host_call_text(const Result& result) {
  std::vector<double> times;
  for (const Shape& shape : result.shapes) {
    if (shape.host_call_us > 0) times.push_back(shape.host_call_us);
  }
  if (times.empty()) return "";
  return fmt::format("{:.1f} us outside a graph (median of the shapes; slowest {:.1f}; an empty kernel takes {:.1f})",
                     perf::median(times), std::ranges::max(times), result.environment.empty_launch_us);
}

std::string rates_text(const perf::Environment& environment) {
  if (environment.flops_per_us <= 0) return "";
  return fmt::format("{:.0f} TFLOP/s measured in BF16, {:.2f} TB/s at most from memory", environment.flops_per_us / 1e6,
                     environment.peak_bytes_per_us / 1e6);
}

}  // namespace

std::string joined(const std::vector<std::string>& parts, const std::string& separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!part.empty()) text += (text.empty() ? "" : separator) + part;
  }
  return text;
}

std::string changed_weights_text(const std::optional<double>& weight_error) {
  return weight_error ? fmt::format(" on changed weights (relative error {:.2g})", *weight_error) : "";
}

std::string verdict_text(const Report& report) {
  std::string verdict = verdict_name(report.verdict) + changed_weights_text(report.weight_error);
  if (report.skip.empty()) return verdict;
  return fmt::format("{} without {} (--skip)", verdict, joined(report.skip, ", "));
}

Check as_check(const FuzzSection& fuzz) {
  return {.name = "fuzz",
          .verdict = verdict_name(fuzz.verdict),
          .cases = fuzz.cases,
          .skipped = fuzz.skipped,
          .seconds = fuzz.seconds,
          .failures = fuzz.failures};
}

std::vector<Check> all_checks(const Report& report) {
  std::vector<Check> checks = report.check ? report.check->checks : std::vector<Check>{};
  if (report.fuzz) checks.push_back(as_check(*report.fuzz));
  return checks;
}

std::vector<std::string> left_out_by_reason(const std::vector<Check>& checks) {
  std::map<std::string, std::vector<std::string>> names;
  for (const Check& check : checks) {
    if (check.left_out()) names[check.note].push_back(check.name);
  }
  std::vector<std::string> entries;
  entries.reserve(names.size());
  for (const auto& [reason, group] : names)
    entries.push_back(joined(group, ", ") + (reason.empty() ? "" : " (" + reason + ")"));
  return entries;
}

std::string failure_title(const Check& check, const Failure& failure) {
  return joined({check.name, labelled("property", failure.property.value_or(""))}, ", ");
}

std::string failure_text(const Failure& failure) {
  return joined({failure.message, labelled("note:", failure.note.value_or(""))}, "\n");
}

std::vector<Fact> verdict_facts(const Report& report) {
  std::vector<Fact> facts;
  if (report.error) facts.push_back({"Error", *report.error});
  if (!report.not_covered.empty()) facts.push_back({"Not covered", joined(report.not_covered, "; ")});
  return facts;
}

std::string run_text(const Report& report) {
  if (report.candidate.empty()) return "not run";
  return fmt::format("{} on {}, workload {}, seed {}", report.candidate,
                     report.device == "host" ? "the host (no GPU kernel ran)" : report.device_name, report.workload,
                     report.seed);
}

std::string score_name(const Result& result) {
  return fmt::format("{}{}score", result.host ? "host " : "",
                     result.mode == perf::Mode::kCold ? "" : mode_name(result.mode) + " ");
}

std::string score_text(const Result& result) {
  if (!result.score) return "";
  return joined(
      {fmt::format("{} {} against {}", score_name(result), interval_text(result.score->speedup), result.baseline),
       fmt::format("raw {:.3f}", result.score->raw_speedup), labelled("floor", floor_text(*result.score))},
      ", ");
}

std::string gain_text(const Result& result) {
  if (!result.model || result.loads.empty()) return "";
  if (result.host) return "These are the host's figures. On a GPU they show the batch from which thinmm stops gaining.";
  const std::optional<std::int64_t> end = result.model->no_gain_from;
  const auto past = std::ranges::find_if(result.loads, [&](const Figure& load) { return load.m == end; });
  const std::string caveat = " A whole step gains less, as attention and the rest take what they did.";
  if (past == result.loads.begin()) return "thinmm gains at none of these batches.";
  const std::int64_t last = std::prev(past)->m;
  if (!end) return fmt::format("thinmm still gains at a batch of {}, the largest that was timed.{}", last, caveat);
  return fmt::format("thinmm gains up to a batch of {}, and stops gaining from {}.{}", last, *end, caveat);
}

std::vector<Fact> method_facts(const Result& result) {
  const perf::Environment& environment = result.environment;
  if (environment.card.empty()) return {};
  const std::string stock =
      result.host && result.baseline == "stock" ? "stock (a plain Eigen product)" : result.baseline;
  std::vector<Fact> facts{
      {"card", joined({environment.card, labelled("driver", environment.driver),
                       labelled("CUDA", environment.cuda_runtime), labelled("cuBLAS", environment.cublas)},
                      ", ")},
      {"clocks", clocks_text(result.activity)},
      {"rates", rates_text(environment)},
      {"candidate",
       joined({labelled("version", environment.candidate_version), labelled("SHA-256", environment.candidate_sha256)},
              ", ")},
      {"baseline", joined({stock, labelled("SHA-256", environment.baseline_sha256)}, ", ")},
      {"weights", result.weights},
      {"left", result.model ? labelled("with stock's time on both sides:", joined(result.model->left, ", ")) : ""},
      {"experts", result.model && result.model->experts_estimated
                      ? "the baseline's time is an estimate: ours, plus the reading of the bytes that packing saves"
                      : ""},
      {"mode", mode_text(result)},
      {"replay cost", replay_cost_text(result)},
      {"A/A control", result.control ? interval_text(*result.control) : ""},
      {"host call", host_call_text(result)},
      {"floors",
       result.floors.empty() ? "none for this candidate, workload and mode on " + environment.card : result.floors}};
  std::erase_if(facts, [](const Fact& fact) { return fact.value.empty(); });
  return facts;
}

Table shapes_table(const Result& result) {
  Table table{title_for(result, "Shapes"),
              {"layer", "M", "baseline us", "candidate us", "speedup [95%]", "raw", "limit us", "of limit", "floor"},
              "lrrrrrrrl"};
  for (const Shape& shape : result.shapes) {
    const Figure& figure = shape.figure;
    table.rows.push_back(
        {{figure.layer, std::to_string(figure.m), time_text(figure.baseline_us), time_text(figure.candidate_us),
          interval_text(figure.speedup), fmt::format("{:.3f}", figure.raw_speedup), time_text(shape.limit_us()),
          shape.limit_us() > 0 ? fmt::format("{:.0f}%", 100 * shape.share_of_limit()) : "", floor_text(figure)},
         figure.verdict()});
  }
  return without_empty_columns(table);
}

Table loads_table(const Result& result) {
  const char* const title = result.mode == perf::Mode::kStep ? "Decode steps" : "Loads";
  Table table{title_for(result, result.model ? "All matrices of a decode step" : title),
              {result.model ? "batch" : "M", "baseline us", "candidate us", "speedup [95%]", "raw", "floor"},
              "rrrrrl"};
  for (const Figure& load : result.loads) {
    table.rows.push_back({{std::to_string(load.m), time_text(load.baseline_us), time_text(load.candidate_us),
                           interval_text(load.speedup), fmt::format("{:.3f}", load.raw_speedup), floor_text(load)},
                          load.verdict()});
  }
  return without_empty_columns(table);
}

Table large_matrices_table(const Result& result) {
  Table table{title_for(result, "Matrices of 16 MiB and more, geometric mean over M = 1, 4, 16, 32"),
              {"layer", "speedup [95%]", "floor"},
              "lrl"};
  for (const Figure& mean : result.large_matrices) {
    table.rows.push_back(
        {{mean.layer.empty() ? "(all)" : mean.layer, interval_text(mean.speedup), floor_text(mean)}, mean.verdict()});
  }
  return without_empty_columns(table);
}

Table sweep_table(const Result& result) {
  Table table{title_for(result, "Sweep"),
              {"layer", "points", "median", "lowest [95%]", "at M", "floor", "not cleared at M"},
              "lrrrrrl"};
  for (const std::vector<Figure>& points : by_layer(result.sweep, &Figure::layer)) {
    constexpr std::size_t kListed = 12;
    std::vector<double> speedups;
    std::vector<std::string> open;
    Verdict worst = Verdict::kPassed;
    for (const Figure& point : points) {
      speedups.push_back(point.speedup.value);
      worst = std::max(worst, point.verdict());
      if (point.verdict() != Verdict::kPassed) open.push_back(std::to_string(point.m));
    }
    if (open.size() > kListed) {
      open[kListed] = fmt::format("and {} more", open.size() - kListed);
      open.resize(kListed + 1);
    }
    const Figure& lowest = points[std::ranges::min_element(speedups) - speedups.begin()];
    table.rows.push_back({{lowest.layer, std::to_string(points.size()), fmt::format("{:.3f}", perf::median(speedups)),
                           interval_text(lowest.speedup), std::to_string(lowest.m),
                           lowest.floor ? fmt::format("{:.3f}", *lowest.floor) : "", joined(open, " ")},
                          worst});
  }
  return without_empty_columns(table);
}

Table profile_table(const Result& result) {
  Table table{"Kernels in each graph (traced in a pass of their own)",
              {"layer", "M", "side", "us", "share", "calls", "kernel"},
              "lrlrrrl"};
  for (const perf::GraphProfile& graph : result.profile) {
    for (const perf::KernelTime& kernel : graph.kernels) {
      constexpr std::size_t kLongestName = 100;  // the JSON has the whole name
      table.rows.push_back(
          {{graph.layer, std::to_string(graph.m), graph.side, time_text(kernel.time_us),
            fmt::format("{:.0f}%", 100 * kernel.share), std::to_string(kernel.calls),
            kernel.name.size() > kLongestName ? kernel.name.substr(0, kLongestName) + "..." : kernel.name}});
    }
  }
  return table;
}

Table checks_table(const Report& report) {
  Table table{"Checks", {"check", "verdict", "cases", "skipped", "seconds", "note"}, "llrrrl"};
  const std::vector<Check> checks = all_checks(report);
  for (const Check& check : checks) {
    if (check.left_out()) continue;
    table.rows.push_back(
        {{check.name, check.verdict, std::to_string(check.cases),
          check.skipped > 0 ? std::to_string(check.skipped) : "", fmt::format("{:.1f}", check.seconds), check.note},
         check.verdict == "failed" ? Verdict::kFailed : Verdict::kPassed});
  }
  if (const std::string left_out = joined(left_out_by_reason(checks), "; "); !left_out.empty()) {
    table.rows.push_back({{"others", "skipped", "", "", "", left_out}});
  }
  return without_empty_columns(table);
}

}  // namespace thinmm::report
