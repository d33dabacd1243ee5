#include "support/cleanup.hpp"

#include <unistd.h>

#include <charconv>
#include <csignal>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

namespace thinmm::support {
namespace {

struct PendingActions {
  std::mutex mutex;
  std::list<std::function<void()>> actions;
};

// Never destroyed: a signal may come while the program exits.
PendingActions& pending() {
  static auto* const kPending = new PendingActions();
  return *kPending;
}

void mask_signal(int how, int number) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, number);
  pthread_sigmask(how, &signals, nullptr);
}

void clean_up_on(sigset_t signals) {
  int number = 0;
  sigwait(&signals, &number);
  // Held to the end, so that the main thread cannot go on to report its killed worker as a crash.
  const std::scoped_lock lock(pending().mutex);
  for (const std::function<void()>& action : pending().actions) action();
  mask_signal(SIG_UNBLOCK, number);
  static_cast<void>(std::raise(number));
}

}  // namespace

Cleanup::Cleanup(std::function<void()> action) {
  const std::scoped_lock lock(pending().mutex);
  action_ = pending().actions.insert(pending().actions.begin(), std::move(action));
}

Cleanup::~Cleanup() {
  const std::scoped_lock lock(pending().mutex);
  (*action_)();
  pending().actions.erase(action_);
}

InterruptScope::InterruptScope() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);  // as under nohup
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  mask_signal(SIG_BLOCK, SIGPIPE);
  std::thread(clean_up_on, signals).detach();
}

InterruptScope::~InterruptScope() { mask_signal(SIG_UNBLOCK, SIGPIPE); }

void kill_session(pid_t leader) {
  std::set<pid_t> done{getpid()};
  // Again while any is found, as it may have forked in the meantime.
  for (std::size_t before = 0; before < done.size();) {
    before = done.size();
    std::error_code error;
    for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
      const std::string name = entry->path().filename();
      pid_t pid = 0;
      std::from_chars(name.data(), name.data() + name.size(), pid);
      if (pid > 0 && getsid(pid) == leader && done.insert(pid).second) kill(pid, SIGKILL);
    }
  }
}

}  // namespace thinmm::support
