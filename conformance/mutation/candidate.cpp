// One shared library serves every mutation: a copy named SEED-INDEX.so has that one, and under any other name it is
// honest.
#include <dlfcn.h>

#include <atomic>
#include <filesystem>
#include <optional>
#include <sstream>

#include "conformance/honest/experts_base.hpp"
#include "conformance/mutation/kernel.hpp"

namespace {

using thinmm::mutation::Mutation;

std::optional<Mutation> mutation_in_file_name() {
  Dl_info file{};
  dladdr(reinterpret_cast<const void*>(&mutation_in_file_name), &file);
  std::istringstream name(std::filesystem::path(file.dli_fname).stem());
  std::uint64_t seed = 0;
  std::uint64_t index = 0;
  char dash = 0;
  if (!(name >> seed >> dash >> index)) return std::nullopt;
  return thinmm::mutation::draw(seed, index);
}

// Null unless it is of this operation.
const Mutation* own_mutation(bool of_experts) {
  static const std::optional<Mutation> kMutation = mutation_in_file_name();
  return kMutation && kMutation->of_experts == of_experts ? &*kMutation : nullptr;
}

// The plan's note holds its calls so far, above its last M.
thinmm::mutation::History count_call(const auto& plan, int64_t m) {
  constexpr int64_t kOneCall = 1 << 20;
  thread_local thinmm::mutation::LastCall last_call;
  const std::atomic_ref note(plan.note);
  const int64_t before = note;
  const int64_t call = (before / kOneCall) + 1;
  note = (call * kOneCall) + m;
  return {call, before % kOneCall, plan.source, &last_call};
}

struct MutatedLayer final : Layer {
  thinmm_status run() override {
    run_experts_mutated(own_mutation(true), {layer, call}, count_call(*plan, call.m));
    return THINMM_OK;
  }
};

}  // namespace

thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  project_mutated(own_mutation(false), p, count_call(plan, p.call.m));
  return THINMM_OK;
}

Layer* new_layer() { return new MutatedLayer; }
