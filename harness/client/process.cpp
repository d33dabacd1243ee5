#include "harness/client/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <thread>

#include "harness/client/candidate_file.hpp"
#include "harness/protocol/channel.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"

namespace thinmm::harness {
namespace {

// Returns an errno.
int spawn(std::vector<std::string> command, Process::Link link, int socket, pid_t& pid) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (link == Process::Link::kMessages) {
    posix_spawn_file_actions_adddup2(&actions, socket, kChildSocket);
  } else {
    posix_spawn_file_actions_adddup2(&actions, socket, STDERR_FILENO);
  }
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const int error = posix_spawnp(&pid, arguments.front(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

Finished ended_with(int status) {
  if (WIFEXITED(status)) return {WEXITSTATUS(status) == 0, fmt::format("exited with status {}", WEXITSTATUS(status))};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the text of a known signal is a constant
  return {false, fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))};
}

}  // namespace

Process::Process(const std::vector<std::string>& command, Link link) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  const int error = spawn(command, link, ends[1], pid_);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw support::InputError(command.front(), 0, "cannot be started: " + std::generic_category().message(error));
  }
  socket_ = ends[0];
}

Process::~Process() {
  if (socket_ >= 0) finish(0);
}

Finished Process::finish(double grace_seconds) {
  close(socket_);
  socket_ = -1;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(grace_seconds);
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() >= deadline) kill(pid_, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return ended_with(status);
}

Finished run_to_end(const std::vector<std::string>& command, double deadline_seconds) {
  Process process(command, Process::Link::kOutput);
  std::string output;
  const bool late = receive_all(process.socket(), output, deadline_seconds) == Received::kTimeout;
  Finished finished = process.finish(late ? 0 : deadline_seconds);
  if (late) finished.end = fmt::format("did not finish in {} s", deadline_seconds);
  finished.output = std::move(output);
  return finished;
}

std::vector<std::string> worker_command(const std::vector<std::string>& candidates) {
  if (std::ranges::any_of(candidates, [](const std::string& path) { return path.ends_with(".py"); })) {
    const char* const python = std::getenv("THINMM_PYTHON");  // NOLINT(concurrency-mt-unsafe): nothing sets it
    return {python != nullptr && *python != '\0' ? python : "python3", "-u",
            support::program_folder() + "/../share/thinmm/python/thinmm_worker.py",
            library_path("libthinmm_worker.so")};
  }
  return {support::program_folder() + "/thinmm-worker"};
}

}  // namespace thinmm::harness
