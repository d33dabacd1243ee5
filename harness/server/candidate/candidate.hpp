// The kernel under test, as the worker sees it: a shared library or a Python file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/protocol/traits.hpp"
#include "reference/operation.hpp"

namespace thinmm::harness {

// The candidate answered something other than THINMM_OK, or raised an exception (THINMM_CUDA_ERROR).
class Refusal : public std::runtime_error {
 public:
  Refusal(thinmm_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] thinmm_status status() const { return status_; }

 private:
  thinmm_status status_;
};

// Where a call's result is: element (i, j) at data[i * row_stride + j * col_stride].
struct Output {
  void* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 1;
  // Set if the candidate allocated y. Keep it while y is read, and while a graph that captured the call lives.
  std::shared_ptr<void> owner;
};

// Released by its destructor, before its candidate.
class Plan {
 public:
  virtual ~Plan() = default;

  // Of a workspace that is zeroed once and then kept for all calls, as a projection's is.
  [[nodiscard]] virtual std::size_t workspace_bytes() const { return 0; }
  // Of one for this call that may hold anything, as experts take in its place.
  [[nodiscard]] virtual std::size_t scratch_bytes(const reference::CallArguments& /*call*/) const { return 0; }
  // Throws Refusal. A candidate that owns its output ignores call.y.
  virtual Output project(const reference::CallArguments& call, void* stream) = 0;
  // For the functions of ext.h; null unless the candidate is a shared library.
  [[nodiscard]] virtual thinmm_plan* handle() const { return nullptr; }
  // Likewise for those of experts.h. A plan has one of the two at most.
  [[nodiscard]] virtual thinmm_experts* experts_handle() const { return nullptr; }
};

struct LayerWeights {
  std::string layer;  // its name in the workload; may be empty unless Traits::workload_only
  reference::PlanArguments weights{};
};

// What a candidate computes with in place of a matrix.
struct KeptWeights {
  reference::Matrix values;
  std::size_t bytes = 0;  // that it holds for them
};

class Candidate {
 public:
  virtual ~Candidate() = default;

  [[nodiscard]] virtual Traits traits() const = 0;
  // One plan for each entry; their layers differ. Throws Refusal.
  virtual std::vector<std::unique_ptr<Plan>> prepare(const std::vector<LayerWeights>& layers, void* stream) = 0;
  // Only for one with Traits::changes_weights. Throws Refusal.
  virtual KeptWeights kept_weights(const reference::Matrix& /*given*/) {
    throw std::logic_error("this candidate keeps the weights that it is given");
  }
  // While timing, a candidate's adapter adds no work of its own, such as poisoning an allocator.
  virtual void set_timing(bool /*timing*/) {}
  // Of all the source that it has run so far; empty where that is just its file.
  [[nodiscard]] virtual std::string sha256() const { return {}; }
  // An exported function, or null. THINMM_SYMBOL gives it its type.
  [[nodiscard]] virtual void* symbol(const char* /*name*/) const { return nullptr; }
};

#define THINMM_SYMBOL(candidate, function) reinterpret_cast<decltype(&(function))>((candidate).symbol(#function))

// Loads a shared library that implements thinmm.h, experts.h or both. Throws support::InputError if it is none.
std::unique_ptr<Candidate> load_shared_library(const std::string& path);

// Both give nothing unless the candidate exports the function that tells.
std::string route_of(const Candidate& candidate, const Plan& plan, const reference::CallArguments& call);
std::optional<thinmm_plan_facts> facts_of(const Candidate& candidate, const Plan& plan);

// Only for a projection's plan of a candidate that has ext.h. A null name ends the forcing.
std::vector<std::string> listed_routes(const Candidate& candidate, const Plan& plan);
thinmm_status force_route(const Candidate& candidate, const Plan& plan, const char* name);

// Throws Refusal, with the candidate's thinmm_last_error(), unless status is THINMM_OK.
void require_ok(const Candidate& candidate, thinmm_status status, const char* function);

}  // namespace thinmm::harness
