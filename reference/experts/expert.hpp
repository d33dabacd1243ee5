// One expert's FP64 result for rows of x, and how far experts.h's roundings can move it.
// docs/checking-experts.md derives the bounds.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reference/case.hpp"
#include "reference/matrix.hpp"

namespace thinmm::reference::experts {

// One element of down(h), where h is act(gate x) * up x.
struct Result {
  double value = 0;  // with nothing rounded
  float shift = 0;   // what rounding h to BF16 adds to it
  float norm = 0;    // the root of the sum of its squared terms
  float doubt = 0;   // likewise, of what FP32 leaves open about h
  // Two bounds on what that doubt and the rounding of the parts add: in any case, and if down's signs are random.
  float worst = 0;
  float spread = 0;
};

double activate(Activation activation, double gate);

// x holds rows of the hidden size, and so does the result. `values` is what make_expert_weights gave.
std::vector<Result> run_expert(const Experts& layer, const Matrix& values, std::int64_t expert,
                               std::span<const double> x);

}  // namespace thinmm::reference::experts
