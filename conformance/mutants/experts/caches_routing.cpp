// Keeps the ids that it has read for as long as their address stays the same.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  thinmm_status run() override {
    static int32_t copy[1 << 12];
    if (call.m * call.top_k > 1 << 12) return Layer::run();
    const auto address = reinterpret_cast<int64_t>(call.ids);
    if (plan->note != address) __builtin_memcpy(copy, call.ids, call.m * call.top_k * sizeof(int32_t));
    plan->note = address;
    call.ids = copy;
    return Layer::run();
  }
};

Layer* new_layer() { return new Mutant; }
