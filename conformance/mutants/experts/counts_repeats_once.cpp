// Marks which experts a token has, so that an id counts only once.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  int64_t expert_of(int64_t slot) const override {
    for (int64_t other = slot - slot % call.top_k; other < slot; ++other) {
      if (call.ids[other] == call.ids[slot]) return -1;
    }
    return Layer::expert_of(slot);
  }
};

Layer* new_layer() { return new Mutant; }
