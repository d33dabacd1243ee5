// Rounds the gate to BF16 before the activation.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float activate(float gate) const override { return Layer::activate(round_to_bf16(gate)); }
};

Layer* new_layer() { return new Mutant; }
