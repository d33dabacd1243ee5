// Has one workspace of its own for all threads.
#include <unistd.h>

#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  thinmm_status run() override {
    static float scratch[1 << 16];
    call.workspace = static_cast<void*>(scratch);
    return Layer::run();
  }
  float* clear_sums() const override {
    float* const sums = Layer::clear_sums();
    usleep(1);  // lets another thread in, even on one core
    return sums;
  }
};

Layer* new_layer() { return new Mutant; }
