// One shared library serves every mutation: a copy named SEED-INDEX.so has that one, and under any other name it is
// honest.
#include <dlfcn.h>

#include <atomic>
#include <filesystem>
#include <optional>
#include <sstream>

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

}  // namespace

// The plan's note holds its calls so far, above its last M.
thinmm_status project(const thinmm_plan& plan, Product p, void* /*stream*/) {
  constexpr int64_t kOneCall = 1 << 20;
  static const std::optional<Mutation> kMutation = mutation_in_file_name();
  const std::atomic_ref note(plan.note);
  const int64_t before = note;
  thread_local thinmm::mutation::LastCall last_call;
  const thinmm::mutation::History history{(before / kOneCall) + 1, before % kOneCall, plan.source, &last_call};
  note = (history.call * kOneCall) + p.call.m;
  project_mutated(kMutation ? &*kMutation : nullptr, p, history);
  return THINMM_OK;
}
