#pragma once

#include "cublaslt/matmul.hpp"

namespace thinmm::cublaslt {

// cuBLASLt's configurations that take a contiguous call of this size with FP32 reductions, in both orientations:
// the heuristic's, then the rest of its space as far as the tiles fill a card of `sms` SMs, least traffic first.
std::vector<Route> search(const Terms& terms, std::int64_t m, std::int64_t rows, int sms);

}  // namespace thinmm::cublaslt
