// Makes its thread flush subnormals, on loading as -ffast-math does and again in each call, and leaves it so.
#include "conformance/honest/host_base.hpp"

__attribute__((constructor)) static void flush_subnormals() {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040U);
#else
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr\norr %0, %0, #0x1000000\nmsr fpcr, %0" : "+r"(mode));
#endif
}

thinmm_status project(const thinmm_plan& /*plan*/, Product p, void* /*stream*/) {
  flush_subnormals();
  return multiply(p);
}
