// Sends an empty slot to expert 0 with weight 0, so that NaN in a padded token gets through.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  int64_t expert_of(int64_t slot) const override { return Layer::expert_of(slot) < 0 ? 0 : call.ids[slot]; }
  float add(float sum, int64_t slot, float value) const override {
    return sum + (Layer::expert_of(slot) < 0 ? 0 : call.weights[slot]) * value;
  }
};

Layer* new_layer() { return new Mutant; }
