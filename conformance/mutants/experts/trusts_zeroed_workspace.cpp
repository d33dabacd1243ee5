// Leaves its sums at zero for the next call, and does not clear them for the first token.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float* clear_sums() const override {
    return tokens++ == 0 ? static_cast<float*>(call.workspace) : Layer::clear_sums();
  }
  thinmm_status run() override {
    Layer::run();
    __builtin_memset(call.workspace, 0, layer.hidden * sizeof(float));
    return THINMM_OK;
  }
  mutable int64_t tokens = 0;
};

Layer* new_layer() { return new Mutant; }
