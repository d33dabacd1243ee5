#include "conformance/side_run.hpp"

#include <utility>

namespace thinmm::conformance {
namespace {

struct Abandoned {};

}  // namespace

SideRun::SideRun(const harness::WorkerOptions& worker, CheckOptions options, const std::vector<std::string>& names,
                 CheckObserver observer)
    : checks_(std::ssize(names)), observer_(std::move(observer)) {
  options.only = names;
  options.side_by_side = false;
  const auto on_case = [this](const CheckResult& so_far) {
    if (caller_ == Caller::kGone) throw Abandoned{};
    if (caller_ == Caller::kWaiting && observer_.on_case) observer_.on_case(so_far);
  };
  report_ = std::async(std::launch::async, [worker, options, on_case] {
    harness::Worker own(worker);
    return run_checks(own, options, {.on_case = on_case});
  });
}

SideRun::~SideRun() { abandon(); }

CheckReport SideRun::abandon() {
  caller_ = Caller::kGone;
  return {.not_run = checks_};
}

CheckReport SideRun::finish() {
  caller_ = Caller::kWaiting;
  CheckReport report = report_.get();
  if (observer_.on_check) {
    for (CheckResult& result : report.checks) observer_.on_check(result);
  }
  return report;
}

}  // namespace thinmm::conformance
