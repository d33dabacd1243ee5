// Scalar kernels for what the fast routes cannot take as it is.
#pragma once

#include <cuda_runtime_api.h>
#include <thinmm/thinmm.h>

#include "format/bf16.hpp"

namespace thinmm::gpu {

void load_general_kernels();

// Any alignment, on any GPU. A row's bits do not depend on the batch.
void project_general(const format::Matrix& weights, const thinmm_call& call, bool f32_output, cudaStream_t stream);

// Copies x[m, k] to rows of `pitch` elements, and zeroes their ends.
void realign(const format::Matrix& x, std::uint16_t* out, std::int64_t pitch, cudaStream_t stream);

}  // namespace thinmm::gpu
