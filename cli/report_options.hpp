// The files that a run's results are written to.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "cli/arguments.hpp"

namespace thinmm::cli {

class ReportOptions {
 public:
  void declare(Arguments& arguments);
  void write(const nlohmann::json& results) const;

 private:
  std::string json_;
};

}  // namespace thinmm::cli
