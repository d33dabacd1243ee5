#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "cli/report/render.hpp"
#include "cli/report/tables.hpp"
#include "support/text.hpp"

namespace thinmm::report {
namespace {

// How much to widen 95% intervals so that, of this many figures, none is flagged by chance 19 times in 20.
double widening_for(std::size_t figures) {
  constexpr double kNormalQuantile = 1.96;
  double z = kNormalQuantile;
  while (std::erfc(z / std::numbers::sqrt2) > 0.05 / static_cast<double>(figures)) z += 0.01;
  return z / kNormalQuantile;
}

// By the halves of the two intervals that face each other.
bool differ(const Estimate& before, const Estimate& after, double widening) {
  const auto [lesser, greater] = before.value < after.value ? std::pair(before, after) : std::pair(after, before);
  return greater.value - lesser.value > widening * std::hypot(lesser.high - lesser.value, greater.value - greater.low);
}

std::map<std::string, std::string> circumstances_of(const Report& report) {
  std::map<std::string, std::string> facts{{"verdict", verdict_text(report)},
                                           {"candidate", report.candidate},
                                           {"workload", report.workload},
                                           {"card", report.device_name}};
  for (const Check& check : all_checks(report)) facts["check " + check.name] = check.verdict;
  if (!report.perf) return facts;
  const perf::Environment& environment = report.perf->environment;
  facts.insert({{"candidate's SHA-256", environment.candidate_sha256.substr(0, 12)},
                {"baseline", report.perf->baseline},
                {"mode", mode_name(report.perf->mode)},
                {"weights", report.perf->weights},
                {"driver", environment.driver},
                {"CUDA", environment.cuda_runtime},
                {"cuBLAS", environment.cublas}});
  for (const Shape& shape : report.perf->shapes) {
    facts[fmt::format("route of {} M={}", shape.figure.layer, shape.figure.m)] = shape.route;
  }
  return facts;
}

Table circumstances_table(const Report& before, const Report& after) {
  Table table{"What differs between the runs", {"", "before", "after"}, "lll"};
  const auto later = circumstances_of(after);
  for (const auto& [name, value] : circumstances_of(before)) {
    const auto found = later.find(name);
    if (found != later.end() && found->second != value) table.rows.push_back({{name, value, found->second}});
  }
  return table;
}

std::string compare_figures(const Result& before, const Result& after, bool colour) {
  std::map<std::string, Estimate> earlier;
  for (const auto& [name, figure] : all_figures(before)) earlier[name] = figure.speedup;
  if (!std::ranges::equal(before.loads, after.loads, {}, &Figure::m, &Figure::m)) earlier.erase("score");
  std::vector<perf::NamedFigure> common = all_figures(after);
  std::erase_if(common, [&](const perf::NamedFigure& named) { return !earlier.contains(named.name); });
  if (common.empty()) return "\nThe runs have no timed figure in common.\n";

  Table table{"Speedups that changed beyond noise", {"", "before", "after", "change"}, "lrrr"};
  const double widening = widening_for(common.size());
  int slower = 0;
  for (const auto& [name, figure] : common) {
    const Estimate& old = earlier[name];
    // The score is the one figure that a reader asks about in advance.
    if (!differ(old, figure.speedup, name == "score" ? 1 : widening)) continue;
    const double change = (figure.speedup.value / old.value) - 1;
    slower += change < 0 ? 1 : 0;
    table.rows.push_back(
        {{name, interval_text(old), interval_text(figure.speedup), fmt::format("{:+.1f}%", 100 * change)},
         change < 0 ? Verdict::kFailed : Verdict::kPassed});
  }

  std::string text = plain_table(table, colour) + "\n";
  if (before.baseline != after.baseline || before.mode != after.mode || before.workload != after.workload ||
      before.environment.card != after.environment.card) {
    text += "The runs differ in card, workload, mode or baseline, so a change need not be the candidate's.\n";
  }
  if (before.host || after.host) text += "Host figures say nothing about a GPU.\n";
  if (earlier.contains("score") && after.score) {
    text += fmt::format("score {} before, {} after\n", interval_text(earlier["score"]),
                        interval_text(after.score->speedup));
  }
  return text + fmt::format("{} faster, {} slower, {} within noise\n", std::ssize(table.rows) - slower, slower,
                            common.size() - table.rows.size());
}

}  // namespace

std::string render_comparison(const Report& before, const Report& after, bool colour) {
  return fmt::format("before: {}\nafter:  {}\n", support::one_line(run_text(before)),
                     support::one_line(run_text(after))) +
         plain_table(circumstances_table(before, after), colour) +
         compare_figures(before.perf.value_or(Result{}), after.perf.value_or(Result{}), colour);
}

}  // namespace thinmm::report
