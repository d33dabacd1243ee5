// What standard output can show.
#pragma once

#include <string>

namespace thinmm::cli {

// On a terminal, unless NO_COLOR is set.
bool use_colour();

// On a terminal one line that is rewritten and, at the end, erased; elsewhere a plain line for each message.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const std::string& message);

 private:
  bool to_erase_ = false;
};

}  // namespace thinmm::cli
