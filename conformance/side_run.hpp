// Checks that run in a process of their own, while the caller goes on with others.
#pragma once

#include <atomic>
#include <future>

#include "conformance/check_stage.hpp"

namespace thinmm::conformance {

class SideRun {
 public:
  // Starts those that options.only names.
  SideRun(const harness::WorkerOptions& worker, const CheckOptions& options, CheckObserver observer);
  SideRun(const SideRun&) = delete;
  SideRun& operator=(const SideRun&) = delete;
  // An unfinished run ends with the case in hand.
  ~SideRun();

  // Waits for the end. The observer hears of the run only during this call. Throws like run_checks.
  CheckReport finish();

 private:
  enum class Caller : std::uint8_t { kBusy, kWaiting, kGone };

  CheckObserver observer_;
  std::atomic<Caller> caller_ = Caller::kBusy;
  std::future<CheckReport> report_;
};

}  // namespace thinmm::conformance
