// Rounds each slot to BF16 after it is weighted.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float add(float sum, int64_t slot, float value) const override {
    return sum + round_to_bf16(call.weights[slot] * value);
  }
};

Layer* new_layer() { return new Mutant; }
