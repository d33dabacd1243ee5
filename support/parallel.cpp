#include "support/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace thinmm::support {
namespace {

// Threads that wait for work: in some containers starting one takes longer than judging an output.
class Crew {
 public:
  Crew() {
    for (int i = 1; i < thread_count(); ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }

  // Returns false, having done nothing, if the crew is at work for another caller.
  bool run(std::int64_t parts, const std::function<void(std::int64_t)>& task) {
    std::unique_lock lock(mutex_);
    if (task_ != nullptr) return false;
    task_ = &task;
    unstarted_ = unfinished_ = parts;
    for (std::int64_t i = 1; i < parts; ++i) wake_.notify_one();
    take_parts(lock);
    done_.wait(lock, [this] { return unfinished_ == 0; });
    task_ = nullptr;
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    return true;
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (wake_.wait(lock, stop, [this] { return unstarted_ > 0; })) take_parts(lock);
  }

  void take_parts(std::unique_lock<std::mutex>& lock) {
    while (unstarted_ > 0) {
      const std::int64_t part = --unstarted_;
      std::exception_ptr error;
      lock.unlock();
      try {
        (*task_)(part);
      } catch (...) {
        error = std::current_exception();
      }
      lock.lock();
      if (error) error_ = error;
      if (--unfinished_ == 0) done_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::condition_variable done_;
  const std::function<void(std::int64_t)>* task_ = nullptr;
  std::int64_t unstarted_ = 0;
  std::int64_t unfinished_ = 0;
  std::exception_ptr error_;
  std::vector<std::jthread> threads_;
};

}  // namespace

int thread_count() {
  static const int kCount = [] {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::clamp(CPU_COUNT(&cores), 1, 16) : 1;
  }();
  return kCount;
}

void parallel_for(std::int64_t count, std::int64_t item_cost,
                  const std::function<void(std::int64_t, std::int64_t)>& body) {
  constexpr std::int64_t kWorthAThread = 200'000;  // ns
  const std::int64_t parts = std::min({count, count * item_cost / kWorthAThread, std::int64_t{thread_count()}});
  if (parts > 1) {
    static Crew crew;
    if (crew.run(parts, [&](std::int64_t part) { body(count * part / parts, count * (part + 1) / parts); })) return;
  }
  if (count > 0) body(0, count);
}

}  // namespace thinmm::support
