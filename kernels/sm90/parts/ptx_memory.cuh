// Loads, stores, copies and prefetches.
#pragma once

#include <cuda.h>

#include "sm90/parts/ptx_sync.cuh"

namespace thinmm::sm90 {

// The start of dynamic shared memory, aligned for the 128-byte swizzle.
THINMM_DEVICE u32 shared_base() {
  extern __shared__ __align__(1024) char shared_memory[];
  return static_cast<u32>(__cvta_generic_to_shared(shared_memory));
}

template <class T>
THINMM_DEVICE T& shared(u32 address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

// nvcc 13.0 can loop for ever on a kernel's only assignment to shared<float2>().
THINMM_DEVICE void store_shared(u32 address, float2 value) {
  asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(value.x), "f"(value.y) : "memory");
}

// Volatile, so that it is issued here and not at its first use.
THINMM_DEVICE u32 load_early(const u32* address) {
  u32 value = 0;
  asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

THINMM_DEVICE void load_matrices(u32 (&fragments)[4], u32 address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
               : "r"(address)
               : "memory");
}

THINMM_DEVICE void copy16_if(bool condition, u32 to, const void* from) {
  asm volatile(
      "{.reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.cg.shared.global [%1], [%2], 16;}" ::"r"(u32{condition}),
      "r"(to), "l"(from)
      : "memory");
}

// Reads `bytes` of the 16 and fills the rest with zeros.
THINMM_DEVICE void copy16_padded(u32 to, const void* from, u32 bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}

// Counts as one of the barrier's arrivals, once this thread's copies so far have landed.
THINMM_DEVICE void arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

THINMM_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kPending>
THINMM_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Predicated, where the compiler would branch around each store and its address.
THINMM_DEVICE void store_if(bool condition, u64 to, u32 word) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u32 [%1], %2;}" ::"r"(u32{condition}), "l"(to),
               "r"(word));
}

THINMM_DEVICE void store_if(bool condition, u64 to, uint4 words) {
  asm volatile(
      "{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.u32 [%1], {%2, %3, %4, %5};}" ::"r"(u32{condition}),
      "l"(to), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w));
}

// What createpolicy makes for evict-first on all of an access. Building it in the kernel takes a dozen instructions.
constexpr u64 kEvictFirst = 0x12f0000000000000;

// A warp's copy of what is read once, given each lane's first 16 bytes.
template <int kBytes>
THINMM_DEVICE void copy_evict_first(u32 to, const char* from) {
  // This changes no address. It keeps ptxas from folding a uniform register into one, which beside a cache policy it
  // encodes as an illegal instruction.
  to = min(to, 0x7fffffffU);
#pragma unroll
  for (int at = 0; at < kBytes; at += kWarp * 16) {
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(to + at), "l"(from + at),
                 "l"(kEvictFirst)
                 : "memory");
  }
}

// A cache policy, even the neutral one, appears to keep the hardware from merging several SMs' requests for one line,
// and unmerged traffic is limited to about 6 TB/s. So what CTAs share is loaded without one.
THINMM_DEVICE void copy_bulk(u32 to, const void* from, u32 bytes, u32 barrier, bool evict_first) {
  if (!evict_first) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(barrier), "l"(kEvictFirst)
        : "memory");
  }
}

THINMM_DEVICE void copy_box(u32 to, const CUtensorMap& map, u32 column, u32 row, u32 barrier,
                            bool evict_first = false) {
  if (!evict_first) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
            to),
        "l"(&map), "r"(column), "r"(row), "r"(barrier)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
        " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to),
        "l"(&map), "r"(column), "r"(row), "r"(barrier), "l"(kEvictFirst)
        : "memory");
  }
}

// The box is clipped to the matrix. Whoever wrote its shared memory has called fence_for_copy_engine().
THINMM_DEVICE void store_box(const CUtensorMap& map, u32 column, u32 row, u32 from) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map), "r"(column),
               "r"(row), "r"(from)
               : "memory");
}

THINMM_DEVICE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Until all but the last kPending groups of this thread's stores have read their shared memory.
template <int kPending>
THINMM_DEVICE void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

THINMM_DEVICE void prefetch_bytes(const void* address, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

THINMM_DEVICE void prefetch_map(const CUtensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

THINMM_DEVICE void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

THINMM_DEVICE u32 in_peer(u32 address, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

THINMM_DEVICE void send_to_peer(u32 rank, u32 address, float2 value, u32 barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];" ::"r"(
                   in_peer(address, rank)),
               "f"(value.x), "f"(value.y), "r"(in_peer(barrier, rank))
               : "memory");
}

THINMM_DEVICE void send_to_peer(u32 rank, u32 address, float4 value, u32 barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                   in_peer(address, rank)),
               "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(in_peer(barrier, rank))
               : "memory");
}

}  // namespace thinmm::sm90
