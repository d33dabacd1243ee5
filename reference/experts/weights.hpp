// The seeded weights of a layer of experts, and where each expert's lie.
#pragma once

#include <cstdint>

#include "reference/case.hpp"
#include "reference/matrix.hpp"
#include "thinmm/experts.h"

namespace thinmm::reference::experts {

// Of WeightFamily::kNonFinite only the odd experts hold an Inf or a NaN, so that some tokens stay finite.
Matrix make_expert_weights(const Weights& weights);

// `values` is what make_expert_weights gave.
Bf16View matrix_of(const Experts& layer, const Matrix& values, std::int64_t expert, thinmm_expert_matrix which);

}  // namespace thinmm::reference::experts
