// Flips the last bit of one weight of the last expert's down.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float w(int64_t expert, thinmm_expert_matrix matrix, int64_t row, int64_t col) const override {
    const bool hit = matrix == THINMM_DOWN && expert == layer.experts - 1 && row == 13 && col == 5;
    return from_bits(bits_of(Layer::w(expert, matrix, row, col)) ^ (hit ? 0x10000U : 0));
  }
};

Layer* new_layer() { return new Mutant; }
