// The files that a run's results are written to.
#pragma once

#include <array>
#include <string>

#include "cli/arguments.hpp"
#include "cli/report/results.hpp"

namespace thinmm::cli {

class ReportOptions {
 public:
  void declare(Arguments& arguments);
  // All but the JSON itself.
  void declare_renderings(Arguments& arguments);

  // Writes all that it can, and then throws support::InputError for those that it could not.
  void write(const report::Report& report) const;

  // Replaces an earlier run's reports with a failed one, so that nobody takes their pass for this run's.
  // Other files stay as they are.
  void withdraw(const std::string& command, const std::string& why) const;

 private:
  std::array<std::string, 4> paths_;  // by format
};

}  // namespace thinmm::cli
