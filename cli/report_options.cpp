#include "cli/report_options.hpp"

#include <filesystem>

#include "cli/report/render.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"

namespace thinmm::cli {
namespace {

struct Format {
  const char* option;
  const char* help;
  std::string (*render)(const report::Report&);
  const char* mark;  // in every file of ours
};

constexpr auto kFormats = std::to_array<Format>({
    {"--json", "Write the results as JSON", report::render_json, R"("thinmm-results")"},
    {"--html", "Write a self-contained page with charts", report::render_html, "<h1>thinmm "},
    {"--markdown", "Write a summary for a pull request", report::render_markdown, "### thinmm "},
    {"--junit", "Write JUnit XML", report::render_junit, R"(<testsuites name="thinmm")"},
});

bool holds_a_report(const std::string& path, const Format& format) {
  try {
    return support::read_text_file(path, report::kMaxResultsBytes).find(format.mark) != std::string::npos;
  } catch (const support::InputError&) {
    return false;
  }
}

// Neither step needs room on the disk, and a file can be emptied in a folder from which it cannot be removed.
void discard(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::remove(std::filesystem::canonical(path, error), error))
    std::filesystem::resize_file(path, 0, error);
}

}  // namespace

void ReportOptions::declare(Arguments& arguments) {
  arguments.output_file(kFormats[0].option, paths_[0], kFormats[0].help);
  declare_renderings(arguments);
}

void ReportOptions::declare_renderings(Arguments& arguments) {
  for (std::size_t i = 1; i < kFormats.size(); ++i)
    arguments.output_file(kFormats[i].option, paths_[i], kFormats[i].help);
}

void ReportOptions::write(const report::Report& report) const {
  std::string errors;
  for (std::size_t i = 0; i < kFormats.size(); ++i) {
    try {
      if (!paths_[i].empty()) support::write_file_whole(paths_[i], kFormats[i].render(report));
    } catch (const support::InputError& error) {
      errors += (errors.empty() ? "" : "; ") + std::string(error.what());
    }
  }
  if (!errors.empty()) throw support::InputError(errors);
}

void ReportOptions::withdraw(const std::string& command, const std::string& why) const {
  for (std::size_t i = 0; i < kFormats.size(); ++i) {
    if (paths_[i].empty() || support::is_stream(paths_[i]) || !holds_a_report(paths_[i], kFormats[i])) continue;
    try {
      support::write_file_whole(paths_[i],
                                kFormats[i].render({.thinmm = THINMM_VERSION, .command = command, .error = why}));
    } catch (const support::InputError&) {
      discard(paths_[i]);
    }
  }
}

}  // namespace thinmm::cli
