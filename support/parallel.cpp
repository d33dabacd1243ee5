#include "support/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <future>
#include <memory>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <vector>

namespace thinmm::support {
namespace {

// Kept, because in some containers starting a thread takes longer than judging an output.
// Threads that spin would be taken for a candidate's.
Eigen::ThreadPool& pool() {
  static Eigen::ThreadPool threads(thread_count() - 1, /*allow_spinning=*/false);
  return threads;
}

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
  if (parts <= 1 || pool().CurrentThreadId() >= 0) {
    if (count > 0) body(0, count);
    return;
  }
  std::vector<std::future<void>> outcomes;
  for (std::int64_t part = 1; part <= parts; ++part) {
    const auto task = std::make_shared<std::packaged_task<void()>>(
        [&, part] { body(count * (part - 1) / parts, count * part / parts); });
    outcomes.push_back(task->get_future());
    if (part == parts) {
      (*task)();
    } else {
      pool().Schedule([task] { (*task)(); });
    }
  }
  for (const std::future<void>& outcome : outcomes) outcome.wait();  // before any exception ends what they refer to
  for (std::future<void>& outcome : outcomes) outcome.get();
}

}  // namespace thinmm::support
