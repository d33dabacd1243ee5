// Loses an expert's last token where that is alone in a further tile of 128.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  int64_t expert_of(int64_t slot) const override {
    int64_t before = 0, all = 0;
    for (int64_t other = 0; other < call.m * call.top_k; ++other) {
      if (other == slot) before = all;
      if (call.ids[other] == call.ids[slot]) ++all;
    }
    return before == 128 && all == 129 ? -1 : Layer::expert_of(slot);
  }
};

Layer* new_layer() { return new Mutant; }
