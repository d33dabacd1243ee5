// Works in chunks of 2^17 slots, and reads the first chunk's ids for all.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  int64_t expert_of(int64_t slot) const override { return Layer::expert_of(slot % (1 << 17)); }
};

Layer* new_layer() { return new Mutant; }
