// Its kernel for more than 512 tokens knows no bias.
#include "conformance/honest/host_base.hpp"

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  if (p.call.m > 512) p.call.bias = nullptr;
  return multiply(p);
}
