#include "cli/report_options.hpp"

#include <nlohmann/json.hpp>

#include "reference/files.hpp"

namespace thinmm::cli {

void ReportOptions::declare(Arguments& arguments) {
  arguments.output_file("--json", json_, "Write the results as JSON");
}

void ReportOptions::write(const nlohmann::json& results) const {
  if (json_.empty()) return;
  reference::write_file_whole(json_, results.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

}  // namespace thinmm::cli
