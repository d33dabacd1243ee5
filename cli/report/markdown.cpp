// For a pull request: the verdict and the loads at a glance, the long tables folded.
#include <fmt/core.h>

#include "cli/report/escape.hpp"
#include "cli/report/render.hpp"
#include "cli/report/tables.hpp"

namespace thinmm::report {
namespace {

std::string line_of(const Row& row) {
  std::string line = "|";
  for (const std::string& cell : row.cells) {
    const char* emphasis = row.verdict == Verdict::kPassed || cell.empty() ? "" : "**";
    line += fmt::format(" {0}{1}{0} |", emphasis, escape_markdown(cell));
  }
  return line + "\n";
}

std::string body_of(const Table& table) {
  std::string text = line_of({table.header}) + "|";
  for (const char alignment : table.alignment) text += alignment == 'l' ? ":--|" : "--:|";
  text += "\n";
  for (const Row& row : table.rows) text += line_of(row);
  return text;
}

std::string shown(const Table& table) {
  return table.rows.empty() ? "" : fmt::format("\n**{}**\n\n{}", table.title, body_of(table));
}

std::string folded(const Table& table) {
  if (table.rows.empty()) return "";
  return fmt::format("\n<details><summary>{}</summary>\n\n{}\n</details>\n", table.title, body_of(table));
}

std::string failures_of(const Check& check) {
  std::string text;
  for (const Failure& failure : check.failures) {
    text += fmt::format("- Failed {}: {}\n", escape_markdown(failure_title(check, failure)),
                        escape_markdown(failure_text(failure)));
    if (!failure.test_case.empty()) text += fmt::format("  - Case: {}\n", escape_markdown(failure.test_case));
    if (!failure.rerun.empty()) text += "  - Repeat it:\n" + markdown_code_block(failure.rerun, "    ");
  }
  return text;
}

std::string perf_section(const Result& result) {
  std::string text;
  if (result.score) text += fmt::format("\n**{}**\n", escape_markdown(score_text(result)));
  if (const std::string gain = gain_text(result); !gain.empty()) text += "\n" + escape_markdown(gain) + "\n";
  if (!result.reasons.empty() || !result.warnings.empty()) text += "\n";
  for (const std::string& reason : result.reasons) text += fmt::format("- Not passed: {}\n", escape_markdown(reason));
  for (const std::string& warning : result.warnings) text += fmt::format("- Warning: {}\n", escape_markdown(warning));
  text += shown(loads_table(result)) + shown(large_matrices_table(result)) + shown(sweep_table(result));

  Table method{"Method and environment", {"", ""}, "ll"};
  for (const Fact& fact : method_facts(result)) method.rows.push_back({{fact.name, fact.value}});
  return text + folded(shapes_table(result)) + folded(profile_table(result)) + folded(method);
}

}  // namespace

std::string render_markdown(const Report& report) {
  std::string text = fmt::format("### thinmm {}: {}\n\nCandidate {}.\n", escape_markdown(report.command),
                                 escape_markdown(verdict_text(report)), escape_markdown(run_text(report)));
  for (const Fact& fact : verdict_facts(report))
    text += fmt::format("\n{}: {}.\n", fact.name, escape_markdown(fact.value));
  std::string failures;
  for (const Check& check : all_checks(report)) failures += failures_of(check);
  if (!failures.empty()) text += "\n" + failures;
  if (report.perf) text += perf_section(*report.perf);
  return text + (report.perf ? folded : shown)(checks_table(report));
}

}  // namespace thinmm::report
