// Gives each of a token's slots a lane of one warp.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  int64_t expert_of(int64_t slot) const override { return slot % call.top_k < 32 ? Layer::expert_of(slot) : -1; }
};

Layer* new_layer() { return new Mutant; }
