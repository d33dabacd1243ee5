#include <fmt/core.h>

#include <algorithm>

#include "cli/report/render.hpp"
#include "cli/report/tables.hpp"
#include "support/text.hpp"

namespace thinmm::report {
namespace {

using support::one_line;
using support::printable;

std::string paint(const std::string& text, Verdict verdict, bool colour) {
  if (!colour || verdict == Verdict::kPassed) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", verdict == Verdict::kFailed ? 31 : 33, text);
}

std::string bold(const std::string& text, bool colour) { return colour ? "\x1b[1m" + text + "\x1b[0m" : text; }

}  // namespace

std::string plain_table(const Table& table, bool colour) {
  if (table.rows.empty()) return "";
  std::vector<Row> rows = table.rows;
  rows.insert(rows.begin(), {table.header});
  std::vector<std::size_t> widths(table.header.size());
  for (Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      row.cells[i] = one_line(row.cells[i]);
      widths[i] = std::max(widths[i], support::count_characters(row.cells[i]));
    }
  }

  std::string text = "\n" + bold(table.title, colour) + "\n";
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < widths.size(); ++i) {
      const std::string padding(widths[i] - support::count_characters(row.cells[i]), ' ');
      line += "  " + (table.alignment[i] == 'l' ? row.cells[i] + padding : padding + row.cells[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += paint(line, row.verdict, colour) + "\n";
  }
  return text;
}

std::string render_terminal(const Result& result, bool colour) {
  std::string text = "\n";
  for (const Fact& fact : method_facts(result)) text += fmt::format("  {:<13}{}\n", fact.name, one_line(fact.value));
  // The host's product against Eigen's would read as a verdict if the run ended on it.
  // And a model's run ends on its batches.
  const bool is_aside = result.model || (result.host && result.baseline == "stock" && result.floors.empty());
  if (result.score && is_aside) text += "\n" + one_line(score_text(result)) + "\n";
  for (const auto make : {profile_table, shapes_table, large_matrices_table, sweep_table, loads_table}) {
    text += plain_table(make(result), colour);
  }
  text += "\n";
  if (result.score && !is_aside) text += bold(one_line(score_text(result)), colour) + "\n";
  if (const std::string gain = gain_text(result); !gain.empty()) text += bold(gain, colour) + "\n";
  for (const std::string& warning : result.warnings) {
    text += paint("warning: " + one_line(warning), Verdict::kInconclusive, colour) + "\n";
  }
  for (const std::string& reason : result.reasons) text += paint(printable(reason), result.verdict, colour) + "\n";
  return text;
}

}  // namespace thinmm::report
