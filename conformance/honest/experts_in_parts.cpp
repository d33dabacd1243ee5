// Rounds as much as experts.h allows: h, and four parts of each down product.
#include "conformance/honest/experts_base.hpp"

struct InParts final : Layer {
  float down(int64_t expert, int64_t row, const float* h) const override {
    float sum = 0;
    for (int i = 0; i < 4; ++i)
      sum += round_to_bf16(part(expert, row, h, layer.inner * i / 4, layer.inner * (i + 1) / 4));
    return sum;
  }
};

Layer* new_layer() { return new InParts; }
