// What a candidate's form leaves room for.
#pragma once

#include <optional>

#include "reference/expert_layer.hpp"

namespace thinmm::harness {

struct Traits {
  // It has ext.h: it is libthinmm, which may skip nothing and owes the promises that thinmm.h does not ask of others.
  bool ours = false;
  // It knows only the workload's layers: Weights::layer set, default layouts (x may be at_page_end), m >= 1,
  // rows == rows_at(m), no bias, no flags. It need not serve two streams at once. Other cases are skipped.
  bool workload_only = false;
  bool owns_output = false;
  // A capture must follow an eager call with the same plan and m.
  bool needs_warm_up = false;
  // Its form has no place for the flags of thinmm_prepare, or for a bias, so it declines every case with one.
  bool no_flags = false;
  bool no_bias = false;
  // It has no flags, yet promises what THINMM_BATCH_INVARIANT asks, and so takes that one.
  bool batch_invariant = false;
  // The operations that it has. Worker::traits leaves out one that the run is not about.
  bool has_projection = true;
  bool has_experts = false;
  // Its experts take no id of -1, or no other id outside the range. Cases with such routing are skipped.
  bool no_empty_slots = false;
  bool no_stray_ids = false;
  // Its projections compute with other weights than they are given, as a quantised kernel does.
  bool changes_weights = false;
  // By this relative L2 error, in the workload's worst layer. Only Worker::traits and Worker::load tell it.
  std::optional<double> weight_error;

  [[nodiscard]] bool takes(reference::Routing routing) const {
    using reference::Routing;
    if (routing == Routing::kStrayIds) return !no_stray_ids;
    return !no_empty_slots || (routing != Routing::kEmptySlots && routing != Routing::kPadded);
  }
};

}  // namespace thinmm::harness
