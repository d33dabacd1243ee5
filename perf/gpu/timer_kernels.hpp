// The kernels that timing itself needs. Each function enqueues one and throws if the launch fails.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace thinmm::perf {

void launch_empty(cudaStream_t stream);

// Keeps the card busy without touching memory.
void launch_spin(std::int64_t cycles, cudaStream_t stream);

// Reads every whole 16 bytes of memory, which must be so aligned, as fast as the card can, and does nothing else.
void launch_read(const void* memory, std::size_t bytes, cudaStream_t stream);

// Twice what the largest instruction cache in front of L2 holds.
inline constexpr std::size_t kCodeFlushBytes = std::size_t{256} << 10U;

// Runs that many bytes of instructions on each of the card's SMs, as a model's other kernels would.
void launch_code_flush(int sms, cudaStream_t stream);

inline constexpr int kCodeJumps = 12;

// A warp on each SM makes that many jumps of 4 KiB through its code. Their time shows where the instructions came from.
void launch_jumps(int sms, cudaStream_t stream);

inline constexpr std::size_t kChaseLoads = 256;
inline constexpr std::size_t kChaseStrideBytes = std::size_t{1} << 15U;
inline constexpr std::size_t kChaseLanes = 64;

// One thread makes kChaseLoads dependent loads, a stride apart, and writes the cycles a load took. Chases in
// different lanes share pages but no cache line.
void launch_chase(const void* memory, std::size_t lane, float* cycles_per_load, cudaStream_t stream);

}  // namespace thinmm::perf
