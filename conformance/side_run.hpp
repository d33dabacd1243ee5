// Checks that run in a process of their own, while the caller goes on with others.
#pragma once

#include <atomic>
#include <future>

#include "conformance/check_stage.hpp"

namespace thinmm::conformance {

class SideRun {
 public:
  SideRun(const harness::WorkerOptions& worker, CheckOptions options, const std::vector<std::string>& names,
          CheckObserver observer);
  SideRun(const SideRun&) = delete;
  SideRun& operator=(const SideRun&) = delete;
  ~SideRun();

  // Waits for the end. The observer hears of the run only during this call. Throws like run_checks.
  CheckReport finish();
  // The run ends with the case in hand, and all its checks count as not run.
  CheckReport abandon();

 private:
  enum class Caller : std::uint8_t { kBusy, kWaiting, kGone };

  std::int64_t checks_;
  CheckObserver observer_;
  std::atomic<Caller> caller_ = Caller::kBusy;
  std::future<CheckReport> report_;
};

}  // namespace thinmm::conformance
