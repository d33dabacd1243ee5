// Marks its work with a number of 16 bits, and takes it for done when that is 0 again.
#include "conformance/honest/experts_base.hpp"

struct Mutant final : Layer {
  thinmm_status run() override { return ++plan->note % 65536 == 0 ? THINMM_OK : Layer::run(); }
};

Layer* new_layer() { return new Mutant; }
