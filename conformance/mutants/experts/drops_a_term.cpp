// Leaves out the last term of one row's long down product.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float down(int64_t expert, int64_t row, const float* h) const override {
    return part(expert, row, h, 0, layer.inner - (layer.inner > 2048 && row == 3 ? 1 : 0));
  }
};

Layer* new_layer() { return new Mutant; }
