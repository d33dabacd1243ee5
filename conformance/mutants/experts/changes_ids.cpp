// Uses the ids as scratch memory once it has read them.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  thinmm_status run() override {
    Layer::run();
    if (call.m > 0) const_cast<int32_t*>(call.ids)[0] = -7;
    return THINMM_OK;
  }
};

Layer* new_layer() { return new Mutant; }
