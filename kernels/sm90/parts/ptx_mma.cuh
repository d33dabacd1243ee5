// The tensor core instructions. PTX names each accumulator register, so the wgmma wrappers come from macros.
#pragma once

#include "sm90/parts/ptx_sync.cuh"

namespace thinmm::sm90 {

THINMM_DEVICE void mma_16x8x16(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

THINMM_DEVICE void mma_16x8x8(float (&sums)[4], u32 a0, u32 a1, u32 b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a0), "r"(a1), "r"(b));
}

// Descriptors of a K-major operand: 128-byte lines, swizzled, 1024 bytes from one group of 8 lines to the next.
class MatrixDescriptor {
 public:
  THINMM_DEVICE explicit MatrixDescriptor(u32 address) : lower_(kLower + (address & kAddressMask) / 16) {}

  [[nodiscard]] THINMM_DEVICE u64 at(u32 further) const { return u64{kUpper} << 32 | (lower_ + further / 16); }

 private:
  static constexpr u32 kAddressMask = 0x3ffff;
  static constexpr u32 kLower = 1U << 16;
  static constexpr u32 kUpper = 1U << 30 | 1024 / 16;

  u32 lower_;
};

constexpr u32 kStepBytes = 32;  // a wgmma's 16 columns

THINMM_DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
THINMM_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
THINMM_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving a use of these registers across a wgmma fence or wait.
template <int kCount>
THINMM_DEVICE void pin(float (&values)[kCount]) {
#pragma unroll
  for (float& value : values) asm volatile("" : "+f"(value)::"memory");
}

template <int kCount>
THINMM_DEVICE void pin(u32 (&values)[kCount]) {
#pragma unroll
  for (u32& value : values) asm volatile("" : "+r"(value)::"memory");
}

// clang-format off
#define THINMM_SUMS_AT4(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define THINMM_SUMS_AT8(i) THINMM_SUMS_AT4(i), THINMM_SUMS_AT4((i) + 4)

#define THINMM_SUMS_16 THINMM_SUMS_AT8(0)
#define THINMM_SUMS_32 THINMM_SUMS_16, THINMM_SUMS_AT8(8)
#define THINMM_SUMS_40 THINMM_SUMS_32, THINMM_SUMS_AT4(16)
#define THINMM_SUMS_48 THINMM_SUMS_40, THINMM_SUMS_AT4(20)
#define THINMM_SUMS_56 THINMM_SUMS_48, THINMM_SUMS_AT4(24)
#define THINMM_SUMS_64 THINMM_SUMS_56, THINMM_SUMS_AT4(28)
#define THINMM_SUMS_72 THINMM_SUMS_64, THINMM_SUMS_AT4(32)
#define THINMM_SUMS_80 THINMM_SUMS_72, THINMM_SUMS_AT4(36)
#define THINMM_SUMS_96 THINMM_SUMS_80, THINMM_SUMS_AT8(40)
#define THINMM_SUMS_112 THINMM_SUMS_96, THINMM_SUMS_AT8(48)
#define THINMM_SUMS_128 THINMM_SUMS_112, THINMM_SUMS_AT8(56)
#define THINMM_SUMS_144 THINMM_SUMS_128, THINMM_SUMS_AT8(64)
#define THINMM_SUMS_160 THINMM_SUMS_144, THINMM_SUMS_AT8(72)
#define THINMM_SUMS_176 THINMM_SUMS_160, THINMM_SUMS_AT8(80)
#define THINMM_SUMS_192 THINMM_SUMS_176, THINMM_SUMS_AT8(88)
#define THINMM_SUMS_208 THINMM_SUMS_192, THINMM_SUMS_AT8(96)
#define THINMM_SUMS_224 THINMM_SUMS_208, THINMM_SUMS_AT8(104)
#define THINMM_SUMS_240 THINMM_SUMS_224, THINMM_SUMS_AT8(112)
#define THINMM_SUMS_256 THINMM_SUMS_240, THINMM_SUMS_AT8(120)

#define THINMM_NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define THINMM_NAMES_32 THINMM_NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define THINMM_NAMES_40 THINMM_NAMES_32 ",%16,%17,%18,%19"
#define THINMM_NAMES_48 THINMM_NAMES_40 ",%20,%21,%22,%23"
#define THINMM_NAMES_56 THINMM_NAMES_48 ",%24,%25,%26,%27"
#define THINMM_NAMES_64 THINMM_NAMES_56 ",%28,%29,%30,%31"
#define THINMM_NAMES_72 THINMM_NAMES_64 ",%32,%33,%34,%35"
#define THINMM_NAMES_80 THINMM_NAMES_72 ",%36,%37,%38,%39"
#define THINMM_NAMES_96 THINMM_NAMES_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define THINMM_NAMES_112 THINMM_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define THINMM_NAMES_128 THINMM_NAMES_112 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define THINMM_NAMES_144 THINMM_NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define THINMM_NAMES_160 THINMM_NAMES_144 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define THINMM_NAMES_176 THINMM_NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define THINMM_NAMES_192 THINMM_NAMES_176 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define THINMM_NAMES_208 THINMM_NAMES_192 ",%96,%97,%98,%99,%100,%101,%102,%103"
#define THINMM_NAMES_224 THINMM_NAMES_208 ",%104,%105,%106,%107,%108,%109,%110,%111"
#define THINMM_NAMES_240 THINMM_NAMES_224 ",%112,%113,%114,%115,%116,%117,%118,%119"
#define THINMM_NAMES_256 THINMM_NAMES_240 ",%120,%121,%122,%123,%124,%125,%126,%127"

// d += a * b, with a in shared memory or in registers. p0 to p4 number the operands that follow the sums.
#define THINMM_WGMMA(width, p0, p1, p2, p3, p4)                                                          \
  THINMM_DEVICE void wgmma(float (&d)[(width) / 2], u64 a, u64 b) {                                      \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32.bf16.bf16 {" THINMM_NAMES_##width   \
                 "}, %" #p0 ", %" #p1 ", 1, 1, 1, 0, 0;"                                                 \
                 : THINMM_SUMS_##width : "l"(a), "l"(b));                                                \
  }                                                                                                      \
  THINMM_DEVICE void wgmma(float (&d)[(width) / 2], const u32* a, u64 b) {                               \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32.bf16.bf16 {" THINMM_NAMES_##width   \
                 "}, {%" #p0 ", %" #p1 ", %" #p2 ", %" #p3 "}, %" #p4 ", 1, 1, 1, 0;"                    \
                 : THINMM_SUMS_##width : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));            \
  }

THINMM_WGMMA(16, 8, 9, 10, 11, 12)
THINMM_WGMMA(32, 16, 17, 18, 19, 20)
THINMM_WGMMA(40, 20, 21, 22, 23, 24)
THINMM_WGMMA(48, 24, 25, 26, 27, 28)
THINMM_WGMMA(56, 28, 29, 30, 31, 32)
THINMM_WGMMA(64, 32, 33, 34, 35, 36)
THINMM_WGMMA(72, 36, 37, 38, 39, 40)
THINMM_WGMMA(80, 40, 41, 42, 43, 44)
THINMM_WGMMA(96, 48, 49, 50, 51, 52)
THINMM_WGMMA(112, 56, 57, 58, 59, 60)
THINMM_WGMMA(128, 64, 65, 66, 67, 68)
THINMM_WGMMA(144, 72, 73, 74, 75, 76)
THINMM_WGMMA(160, 80, 81, 82, 83, 84)
THINMM_WGMMA(176, 88, 89, 90, 91, 92)
THINMM_WGMMA(192, 96, 97, 98, 99, 100)
THINMM_WGMMA(208, 104, 105, 106, 107, 108)
THINMM_WGMMA(224, 112, 113, 114, 115, 116)
THINMM_WGMMA(240, 120, 121, 122, 123, 124)
THINMM_WGMMA(256, 128, 129, 130, 131, 132)
// clang-format on

}  // namespace thinmm::sm90
