#include "cli/terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace thinmm::cli {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

std::string_view environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool on_terminal() { return isatty(STDOUT_FILENO) != 0 && environment_variable("TERM") != "dumb"; }

}  // namespace

bool use_colour() { return on_terminal() && environment_variable("NO_COLOR").empty(); }

ProgressLine::~ProgressLine() {
  if (to_erase_) static_cast<void>(std::fputs(kEraseLine, stdout));
}

void ProgressLine::show(const std::string& message) {
  to_erase_ = on_terminal();
  fmt::print("{}  {}{}", to_erase_ ? kEraseLine : "", message, to_erase_ ? "" : "\n");
  static_cast<void>(std::fflush(stdout));
}

}  // namespace thinmm::cli
