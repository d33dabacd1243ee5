// Takes x for contiguous.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  thinmm_status run() override {
    call.ldx = layer.hidden;
    return Layer::run();
  }
};

Layer* new_layer() { return new Mutant; }
