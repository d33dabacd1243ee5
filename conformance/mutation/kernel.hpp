// Kernels for the host that are right but for one mutation.
#pragma once

#include "conformance/honest/product.hpp"
#include "conformance/mutation/grammar.hpp"
#include "conformance/mutation/memory.hpp"
#include "conformance/mutation/mixture.hpp"

namespace thinmm::mutation {

// What a call's arguments do not say.
struct History {
  std::int64_t call = 1;
  std::int64_t last_m = 0;
  const void* source = nullptr;  // W as it was given
  LastCall* last_call = nullptr;
};

// With a null mutation they are honest.
void project_mutated(const Mutation* mutation, const Product& given, const History& history);
void run_experts_mutated(const Mutation* mutation, const Mixture& given, const History& history);

}  // namespace thinmm::mutation
