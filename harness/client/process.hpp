// Child processes: workers and compilers.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/cleanup.hpp"

namespace thinmm::harness {

struct Finished {
  bool succeeded = false;
  std::string end;     // "exited with status 1", "was killed by SIGSEGV (Segmentation fault)"
  std::string output;  // from run_to_end
  bool late = false;   // it had to be killed
};

// A child in a session of its own. Whatever it starts ends with it.
class Process {
 public:
  // What the child's end of the socket is.
  enum class Link : std::uint8_t {
    kMessages,  // kChildSocket; what it prints goes to our stderr, so that stdout stays ours
    kOutput     // its stdout and stderr
  };

  // Throws support::InputError if the program cannot be started. A scratch folder becomes its TMPDIR.
  Process(const std::vector<std::string>& command, Link link, const std::string& scratch = "");
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] int socket() const { return socket_; }

  // Ends our side of the socket, gives the child that long to end, and then kills it.
  Finished finish(double grace_seconds);

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
  std::optional<support::Cleanup> session_;
};

Finished run_to_end(const std::vector<std::string>& command, double deadline_seconds, const std::string& scratch = "");

// The program that serves as a worker for these candidates.
std::vector<std::string> worker_command(const std::vector<std::string>& candidates);

}  // namespace thinmm::harness
