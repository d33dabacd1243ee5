// Cuts h to BF16 without rounding.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float gated(float gate, float up) const override { return from_bits(bits_of(activate(gate) * up) & 0xffff0000U); }
};

Layer* new_layer() { return new Mutant; }
