// Launchers of the kernels behind Device. Each returns its launch's own status.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "harness/server/device/turn.hpp"

namespace thinmm::harness {

// Loading a kernel on its first launch may wait for the whole device, which would undo a test of concurrency.
cudaError_t load_kernels();

cudaError_t launch_fill(std::uint16_t* words, std::size_t count, std::uint16_t pattern, cudaStream_t stream);
cudaError_t launch_find_other(const std::uint16_t* words, std::size_t count, std::uint16_t pattern,
                              std::uint64_t* first, cudaStream_t stream);
cudaError_t launch_checksum(const std::uint16_t* words, std::size_t count, std::uint64_t* sum, cudaStream_t stream);
cudaError_t launch_turn(const Turn& turn, cudaStream_t stream);
cudaError_t launch_stall(int microseconds, cudaStream_t stream);

}  // namespace thinmm::harness
