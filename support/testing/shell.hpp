// Runs a command line as a user would.
#pragma once

#include <sys/wait.h>

#include <cstdio>
#include <ostream>
#include <stdexcept>
#include <string>

namespace thinmm::test {

struct ShellResult {
  int status = -1;
  std::string output;  // stdout and stderr together

  [[nodiscard]] std::string last_line() const { return output.substr(output.rfind('\n', output.size() - 2) + 1); }

  friend std::ostream& operator<<(std::ostream& out, const ShellResult& result) {
    return out << "status " << result.status << ", output:\n" << result.output;
  }
};

inline ShellResult run_shell(const std::string& line) {
  std::FILE* pipe = popen(("exec 2>&1; " + line).c_str(), "r");  // NOLINT(bugprone-command-processor): its purpose
  if (pipe == nullptr) throw std::runtime_error("cannot start a shell");
  ShellResult result;
  for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe)) {
    result.output += static_cast<char>(letter);
  }
  const int status = pclose(pipe);
  if (WIFEXITED(status)) result.status = WEXITSTATUS(status);
  return result;
}

}  // namespace thinmm::test
