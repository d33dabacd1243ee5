// The projection on the CPU. A row's bits do not depend on the batch.
#pragma once

#include <thinmm/thinmm.h>

#include "format/bf16.hpp"

namespace thinmm::host {

// W as rows of BF16 terms. Where there is a packed copy, only the shape of `plain` is read.
struct Terms {
  format::Packed packed;
  format::Matrix plain;
  int for_each_row = 1;
};

void project(const Terms& weights, const thinmm_call& call, bool f32_output);

}  // namespace thinmm::host
