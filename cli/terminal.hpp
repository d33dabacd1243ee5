// What standard output can show.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "support/text.hpp"

namespace thinmm::cli {

// Prints like fmt::print, but lets no control character in a name or a message reach the terminal.
template <typename... Values>
void say(fmt::format_string<Values...> format, Values&&... values) {
  fmt::print("{}", support::printable(fmt::format(format, std::forward<Values>(values)...)));
}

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
