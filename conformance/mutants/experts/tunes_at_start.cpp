// Splits the down product where a timing at start-up says, for which the process number stands in.
#include <unistd.h>

#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  float down(int64_t expert, int64_t row, const float* h) const override {
    static const int64_t kProcess = getpid();
    return cut_at(kProcess % layer.inner, expert, row, h);
  }
};

Layer* new_layer() { return new Mutant; }
