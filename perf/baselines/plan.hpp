// The stock baseline implements thinmm.h, so it is loaded and timed exactly as a candidate is.
#pragma once

#include <cstddef>
#include <memory>

#include "thinmm/thinmm.h"

struct thinmm_plan {
  virtual ~thinmm_plan() = default;
  [[nodiscard]] virtual std::size_t workspace_bytes() const { return 0; }
  // Throws std::runtime_error.
  virtual void project(const thinmm_call& call, void* stream) const = 0;
};

namespace thinmm::perf {

// What the library being built runs: stock.cpp defines it, and so do the cheats.
std::unique_ptr<thinmm_plan> make_plan(const thinmm_weights& weights, void* stream);

// What SGLang runs through PyTorch.
std::unique_ptr<thinmm_plan> make_cublas_plan(const thinmm_weights& weights, void* stream);

}  // namespace thinmm::perf
