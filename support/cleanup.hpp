// What must not be left behind, even by Ctrl-C: processes and temporary folders.
#pragma once

#include <sys/types.h>

#include <functional>
#include <list>

namespace thinmm::support {

// Runs its action once: when it is destroyed, or when a signal ends the program while an InterruptScope lives.
class Cleanup {
 public:
  explicit Cleanup(std::function<void()> action);
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup();

 private:
  std::list<std::function<void()>>::iterator action_;
};

// For main(), before it starts a thread. SIGINT, SIGTERM, SIGHUP and SIGQUIT then end the program only after every
// Cleanup has run, the newest first. SIGPIPE waits for the end of the scope. Children must unblock these signals.
class InterruptScope {
 public:
  InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();
};

// Kills every process in the session of that leader, but for the caller.
// A process group would not do, because Ninja gives each compiler one of its own.
void kill_session(pid_t leader);

}  // namespace thinmm::support
