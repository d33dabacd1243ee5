// Stores every NaN among the weights as the same one.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float w(int64_t expert, thinmm_expert_matrix matrix, int64_t row, int64_t col) const override {
    return round_to_bf16(Layer::w(expert, matrix, row, col));
  }
};

Layer* new_layer() { return new Mutant; }
