// One FP32 sum from the first term to the last. The host mutants differ from it by their fault alone.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) { return multiply(p); }
