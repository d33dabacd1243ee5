#include "harness/server/candidate/arithmetic.hpp"

#include <cfenv>
#include <utility>

namespace thinmm::harness {
namespace {

struct RestoreArithmetic {
  ~RestoreArithmetic() { std::fesetenv(FE_DFL_ENV); }
};

class RestoringPlan final : public Plan {
 public:
  explicit RestoringPlan(std::unique_ptr<Plan> plan) : plan_(std::move(plan)) {}

  [[nodiscard]] std::size_t workspace_bytes() const override { return plan_->workspace_bytes(); }
  [[nodiscard]] thinmm_plan* handle() const override { return plan_->handle(); }
  [[nodiscard]] thinmm_experts* experts_handle() const override { return plan_->experts_handle(); }
  [[nodiscard]] std::size_t scratch_bytes(const reference::CallArguments& call) const override {
    return plan_->scratch_bytes(call);
  }

  Output project(const reference::CallArguments& call, void* stream) override {
    const RestoreArithmetic afterwards;
    return plan_->project(call, stream);
  }

 private:
  RestoreArithmetic after_release_;
  std::unique_ptr<Plan> plan_;
};

class RestoringCandidate final : public Candidate {
 public:
  explicit RestoringCandidate(std::unique_ptr<Candidate> candidate) : candidate_(std::move(candidate)) {}

  [[nodiscard]] Traits traits() const override { return candidate_->traits(); }
  [[nodiscard]] std::string sha256() const override { return candidate_->sha256(); }
  [[nodiscard]] void* symbol(const char* name) const override { return candidate_->symbol(name); }
  void set_timing(bool timing) override { candidate_->set_timing(timing); }

  KeptWeights kept_weights(const reference::Matrix& given) override {
    const RestoreArithmetic afterwards;
    return candidate_->kept_weights(given);
  }

  std::vector<std::unique_ptr<Plan>> prepare(const std::vector<LayerWeights>& layers, void* stream) override {
    const RestoreArithmetic afterwards;
    std::vector<std::unique_ptr<Plan>> plans = candidate_->prepare(layers, stream);
    for (std::unique_ptr<Plan>& plan : plans) plan = std::make_unique<RestoringPlan>(std::move(plan));
    return plans;
  }

 private:
  std::unique_ptr<Candidate> candidate_;
};

}  // namespace

std::unique_ptr<Candidate> with_arithmetic_restored(std::unique_ptr<Candidate> candidate) {
  const RestoreArithmetic after_loading;
  return std::make_unique<RestoringCandidate>(std::move(candidate));
}

}  // namespace thinmm::harness
