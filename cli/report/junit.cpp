// A suite for each stage. Inconclusive counts as a failure, as it does under CTest.
#include <fmt/core.h>

#include "cli/report/escape.hpp"
#include "cli/report/render.hpp"
#include "cli/report/tables.hpp"

namespace thinmm::report {
namespace {

class Suite {
 public:
  explicit Suite(std::string name) : name_(std::move(name)) {}

  // outcome is "passed", "skipped", or the type of a failure.
  void add(const std::string& name, const std::string& outcome, const std::string& details, double seconds = 0) {
    const std::string summary = escape_markup(details.substr(0, details.find('\n')));
    std::string body = fmt::format("<system-out>{}</system-out>", escape_markup(details));
    if (outcome == "skipped") {
      ++skipped_;
      body = fmt::format(R"(<skipped message="{}"/>)", summary);
    } else if (outcome != "passed") {
      ++failures_;
      body = fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", escape_markup(outcome), summary,
                         escape_markup(details));
    }
    ++tests_;
    seconds_ += seconds;
    cases_ += fmt::format("    <testcase classname=\"thinmm.{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n", name_,
                          escape_markup(name), seconds, body);
  }

  [[nodiscard]] std::string xml() const {
    if (tests_ == 0) return "";
    return fmt::format(
        "  <testsuite name=\"thinmm.{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\" time=\"{:.3f}\">\n{}"
        "  </testsuite>\n",
        name_, tests_, failures_, skipped_, seconds_, cases_);
  }

 private:
  std::string name_;
  std::string cases_;
  int tests_ = 0;
  int failures_ = 0;
  int skipped_ = 0;
  double seconds_ = 0;
};

std::string checks_suite(const std::string& stage, const std::vector<Check>& checks) {
  Suite suite(stage);
  for (const Check& check : checks) {
    std::string details;
    for (const Failure& failure : check.failures) {
      details += fmt::format("{}{}\n{}\n{}\n", failure.property ? *failure.property + ": " : "", failure_text(failure),
                             failure.test_case, failure.rerun);
    }
    if (!check.note.empty()) details += check.note + "\n";
    suite.add(check.name, check.verdict, details + fmt::format("{} cases, {} skipped", check.cases, check.skipped),
              check.seconds);
  }
  return suite.xml();
}

std::string perf_suite(const Result& result) {
  Suite suite("perf");
  std::string details;
  for (const std::string& reason : result.reasons) details += reason + "\n";
  suite.add("stage", verdict_name(result.verdict), details + score_text(result), result.seconds);
  for (const auto& [name, figure] : all_figures(result)) {
    if (!figure.floor || (name.starts_with("sweep ") && figure.verdict() == Verdict::kPassed)) continue;
    suite.add(name, verdict_name(figure.verdict()),
              fmt::format("speedup {}, floor {:.3f}", interval_text(figure.speedup), *figure.floor));
  }
  return suite.xml();
}

}  // namespace

std::string render_junit(const Report& report) {
  // A run can fail with no check failing: when nothing was checked.
  Suite run("run");
  std::string details = run_text(report) + ": " + verdict_text(report);
  for (const Fact& fact : verdict_facts(report)) details += "\n" + fact.name + ": " + fact.value;
  run.add(report.command, verdict_name(report.verdict), details);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"thinmm\" "
      "time=\"{:.3f}\">\n{}{}{}{}</testsuites>\n",
      report.seconds, run.xml(), report.check ? checks_suite("check", report.check->checks) : "",
      report.fuzz ? checks_suite("fuzz", {as_check(*report.fuzz)}) : "", report.perf ? perf_suite(*report.perf) : "");
}

}  // namespace thinmm::report
