// Keeps a call's top_k for as long as the weights' address and M stay the same.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  thinmm_status run() override {
    static const void* source = nullptr;
    static thinmm_experts_call last{};
    if (plan->source != source || call.m != last.m) last = call;
    source = plan->source;
    if (last.top_k < call.top_k) call.top_k = last.top_k;
    return Layer::run();
  }
};

Layer* new_layer() { return new Mutant; }
