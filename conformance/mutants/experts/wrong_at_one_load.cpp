// Loses an expert's last token where it has exactly 183.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  int64_t expert_of(int64_t slot) const override {
    const int64_t slots = call.m * call.top_k;
    if (slot < slots - call.top_k) return Layer::expert_of(slot);
    int64_t load = 0;
    for (int64_t other = 0; other < slots; ++other) load += call.ids[other] == call.ids[slot] ? 1 : 0;
    return load == 183 ? -1 : Layer::expert_of(slot);
  }
};

Layer* new_layer() { return new Mutant; }
