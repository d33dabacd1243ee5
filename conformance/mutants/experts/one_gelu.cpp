// Runs GELU by its approximation with tanh.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  thinmm_status run() override {
    if (layer.activation == THINMM_GELU) layer.activation = THINMM_GELU_TANH;
    return Layer::run();
  }
};

Layer* new_layer() { return new Mutant; }
