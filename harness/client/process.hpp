// Child processes: workers and compilers.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace thinmm::harness {

struct Finished {
  bool succeeded = false;
  std::string end;     // "exited with status 1", "was killed by SIGSEGV (Segmentation fault)"
  std::string output;  // from run_to_end
};

class Process {
 public:
  // What the child's end of the socket is.
  enum class Link : std::uint8_t {
    kMessages,  // kChildSocket; what it prints goes to our stderr, so that stdout stays ours
    kOutput     // its stdout and stderr
  };

  // Throws support::InputError if the program cannot be started.
  Process(const std::vector<std::string>& command, Link link);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] int socket() const { return socket_; }

  // Closes the socket, gives the child that long to end, and then kills it.
  Finished finish(double grace_seconds);

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

Finished run_to_end(const std::vector<std::string>& command, double deadline_seconds);

// The program that serves as a worker for these candidates.
std::vector<std::string> worker_command(const std::vector<std::string>& candidates);

}  // namespace thinmm::harness
