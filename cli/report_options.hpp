// The files that a run's results are written to.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "cli/arguments.hpp"
#include "cli/report/report.hpp"

namespace thinmm::cli {

class ReportOptions {
 public:
  void declare(Arguments& arguments);
  void write(const nlohmann::json& results) const;

  // All but the JSON itself.
  void declare_renderings(Arguments& arguments);
  void write_renderings(const report::Report& report) const;

 private:
  std::string json_;
  std::string junit_;
  std::string markdown_;
  std::string html_;
};

}  // namespace thinmm::cli
