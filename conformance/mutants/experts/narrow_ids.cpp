// Keeps an id in one byte.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  int64_t expert_of(int64_t slot) const override { return Layer::expert_of(slot) < 0 ? -1 : call.ids[slot] % 256; }
};

Layer* new_layer() { return new Mutant; }
