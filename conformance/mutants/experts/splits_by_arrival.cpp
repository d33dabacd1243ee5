// Splits the down product where another worker arrives, for which a count of calls stands in.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  thinmm_status run() override {
    ++plan->note;
    return Layer::run();
  }
  float down(int64_t expert, int64_t row, const float* h) const override {
    return cut_at(plan->note % layer.inner, expert, row, h);
  }
};

Layer* new_layer() { return new Mutant; }
