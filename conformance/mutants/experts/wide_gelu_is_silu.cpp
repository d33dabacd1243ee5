// Its kernel for a hidden size above 1024 knows only SiLU.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float activate(float gate) const override {
    return activated(layer.hidden > 1024 ? THINMM_SILU : layer.activation, gate);
  }
};

Layer* new_layer() { return new Mutant; }
