// Takes every id that is not negative for an expert.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  int64_t expert_of(int64_t slot) const override { return call.ids[slot] < 0 ? -1 : call.ids[slot] % layer.experts; }
};

Layer* new_layer() { return new Mutant; }
