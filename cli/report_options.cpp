#include "cli/report_options.hpp"

#include <nlohmann/json.hpp>

#include "support/files.hpp"
#include "support/json_text.hpp"

namespace thinmm::cli {

void ReportOptions::declare(Arguments& arguments) {
  arguments.output_file("--json", json_, "Write the results as JSON");
  declare_renderings(arguments);
}

void ReportOptions::declare_renderings(Arguments& arguments) {
  arguments.output_file("--html", html_, "Write a self-contained page with charts");
  arguments.output_file("--markdown", markdown_, "Write a summary for a pull request");
  arguments.output_file("--junit", junit_, "Write JUnit XML");
}

void ReportOptions::write(const nlohmann::json& results) const {
  if (!json_.empty()) {
    support::write_file_whole(json_, support::json_text(results));
  }
  if (!html_.empty() || !markdown_.empty() || !junit_.empty()) write_renderings(report::parse_report(results));
}

void ReportOptions::write_renderings(const report::Report& report) const {
  if (!html_.empty()) support::write_file_whole(html_, report::render_html(report));
  if (!markdown_.empty()) support::write_file_whole(markdown_, report::render_markdown(report));
  if (!junit_.empty()) support::write_file_whole(junit_, report::render_junit(report));
}

}  // namespace thinmm::cli
