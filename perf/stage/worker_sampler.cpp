#include "perf/stage/worker_sampler.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "harness/client/worker.hpp"
#include "perf/result/json.hpp"
#include "perf/stage/sha256.hpp"

namespace thinmm::perf {
namespace {

using harness::CandidateFile;

// The longest silence; the worker reports after each point and each set of weights.
constexpr double kDeadlineSeconds = 120;

CandidateFile stock_file() { return {.name = "stock", .path = harness::library_path("libthinmm_stock.so")}; }

// Of the source, where the candidate was compiled from one.
std::string hash_of(const CandidateFile& file) { return sha256_of_file(file.folder ? file.name : file.path); }

class WorkerSampler final : public Sampler {
 public:
  WorkerSampler(harness::DeviceKind device, const reference::Workload& workload, CandidateFile candidate,
                CandidateFile baseline, const Setup& setup, double deadline_seconds)
      : candidate_(std::move(candidate)),
        baseline_(std::move(baseline)),
        setup_(setup),
        worker_({.device = device,
                 .candidates = {candidate_.path, baseline_.path, stock_file().path},
                 .workload = workload,
                 .deadline_seconds = deadline_seconds}) {}

  Environment environment() override {
    const harness::Traits candidate = worker_.load(0);
    worker_.load(1);
    auto environment = worker_.request("perf.open", setup_, kDeadlineSeconds).get<Environment>();
    environment.weight_error = candidate.weight_error;
    environment.candidate_sha256 = hash_of(candidate_);
    environment.baseline_sha256 = hash_of(baseline_);
    return environment;
  }

  void complete_hashes(Environment& environment) override {
    for (int side = 0; std::string* hash : {&environment.candidate_sha256, &environment.baseline_sha256}) {
      const auto whole = worker_.request("sha256", side++, kDeadlineSeconds).get<std::string>();
      if (!whole.empty()) *hash = whole;
    }
  }

  Batch measure(const BatchRequest& request) override {
    return worker_.request("perf.measure", request, kDeadlineSeconds).get<Batch>();
  }

  std::vector<GraphProfile> profile(const std::vector<Point>& points) override {
    return worker_.request("perf.profile", BatchRequest{.points = points}, kDeadlineSeconds)
        .get<std::vector<GraphProfile>>();
  }

  void finish() override { worker_.finish("perf.close"); }

 private:
  CandidateFile candidate_;
  CandidateFile baseline_;
  Setup setup_;
  harness::Worker worker_;
};

}  // namespace

bool is_libthinmm(const std::string& baseline) { return baseline == "tuned" || baseline == "compact"; }

CandidateFile resolve_baseline(const std::string& baseline, harness::DeviceKind device) {
  if (baseline == "stock") return stock_file();
  return harness::resolve_candidate(is_libthinmm(baseline) ? "" : baseline, device);
}

std::unique_ptr<Sampler> make_worker_sampler(harness::DeviceKind device, const reference::Workload& workload,
                                             const CandidateFile& candidate, const CandidateFile& baseline,
                                             const Setup& setup, double deadline_seconds) {
  return std::make_unique<WorkerSampler>(device, workload, candidate, baseline, setup, deadline_seconds);
}

}  // namespace thinmm::perf
