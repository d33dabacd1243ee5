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
#include <utility>

#include "harness/client/candidate_file.hpp"
#include "harness/protocol/channel.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"
#include "support/stopwatch.hpp"

namespace thinmm::harness {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::string& scratch) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  if (scratch.empty()) return variables;
  std::erase_if(variables, [](const std::string& variable) { return variable.starts_with("TMPDIR="); });
  variables.push_back("TMPDIR=" + scratch);
  return variables;
}

// Returns an errno.
int spawn(std::vector<std::string> command, std::vector<std::string> environment, Process::Link link, int socket,
          pid_t& pid) {
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, link == Process::Link::kMessages ? kChildSocket : STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const int error = posix_spawnp(&pid, command.front().c_str(), &actions, &attributes, null_terminated(command).data(),
                                 null_terminated(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  return error;
}

// Leaves it unreaped, so that its number, which is also its session's, cannot pass to another process.
bool has_ended(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

Finished ended_with(int status) {
  if (WIFEXITED(status)) return {WEXITSTATUS(status) == 0, fmt::format("exited with status {}", WEXITSTATUS(status))};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the text of a known signal is a constant
  return {false, fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))};
}

}  // namespace

Process::Process(const std::vector<std::string>& command, Link link, const std::string& scratch) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  const int error = spawn(command, environment_with(scratch), link, ends[1], pid_);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw support::InputError(command.front(), 0, "cannot be started: " + std::generic_category().message(error));
  }
  socket_ = ends[0];
  session_.emplace([leader = pid_] {
    kill(leader, SIGKILL);
    support::kill_session(leader);
  });
}

Process::~Process() {
  if (socket_ >= 0) finish(0);
}

Finished Process::finish(double grace_seconds) {
  shutdown(socket_, SHUT_WR);
  const support::Stopwatch watch;
  while (!has_ended(pid_) && watch.seconds() < grace_seconds) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const bool late = !has_ended(pid_);
  session_.reset();
  close(std::exchange(socket_, -1));
  int status = 0;
  waitpid(pid_, &status, 0);
  return late ? Finished{.end = fmt::format("did not end in {:.3g} s", grace_seconds), .late = true}
              : ended_with(status);
}

Finished run_to_end(const std::vector<std::string>& command, double deadline_seconds, const std::string& scratch) {
  Process process(command, Process::Link::kOutput, scratch);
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
