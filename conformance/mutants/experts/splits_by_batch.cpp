// Splits the down product for few tokens, whatever the flags.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float down(int64_t expert, int64_t row, const float* h) const override {
    return cut_at(call.m < 4 ? layer.inner / 2 : 0, expert, row, h);
  }
};

Layer* new_layer() { return new Mutant; }
