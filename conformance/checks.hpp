// The checks. check_stage.cpp names and orders them; docs/checks.md and docs/checking-experts.md say what each one
// catches.
#pragma once

#include "conformance/check_run.hpp"

namespace thinmm::conformance::checks {

// The words in which the checks are written.
using reference::Call;
using reference::Case;
using reference::Dtype;
using reference::Layout;
using reference::Op;
using reference::Routing;
using reference::Step;
using reference::WeightFamily;
using reference::Weights;
using reference::XFamily;

auto joined(const auto& first, const auto&... more) {
  std::vector all(first.begin(), first.end());
  (all.insert(all.end(), more.begin(), more.end()), ...);
  return all;
}

// workload.cpp
void challenge(CheckRun& run);
void scored(CheckRun& run);
void checkpoint(CheckRun& run);
void every_m(CheckRun& run);
void call_order(CheckRun& run);

// sizes.cpp
void prefill(CheckRun& run);
void table_ranges(CheckRun& run);
void large_shapes(CheckRun& run);

// combinations.cpp
void combinations(CheckRun& run);

// pairs.cpp
void pairs(CheckRun& run);
void experts_pairs(CheckRun& run);

// same_addresses.cpp
void same_addresses(CheckRun& run);
void experts_addresses(CheckRun& run);

// layout.cpp
void edges(CheckRun& run);
void k_tail(CheckRun& run);
void strides(CheckRun& run);
void alignment(CheckRun& run);
void page_end(CheckRun& run);
void large_offsets(CheckRun& run);
void slices(CheckRun& run);

// numerics.cpp
void overwrite(CheckRun& run);
void reduction(CheckRun& run);
void exact(CheckRun& run);
void cancellation(CheckRun& run);
void identity(CheckRun& run);
void families(CheckRun& run);
void activations(CheckRun& run);
void non_finite(CheckRun& run);

// options.cpp
void bias(CheckRun& run);
void y_f32(CheckRun& run);
void compact(CheckRun& run);
void batch_invariance(CheckRun& run);

// ordering.cpp
void empty(CheckRun& run);
void capture_first(CheckRun& run);
void stale_stream(CheckRun& run);
void replays(CheckRun& run);
void shared_workspace(CheckRun& run);
void interrupted_graph(CheckRun& run);
void padded_graph(CheckRun& run);
void long_run(CheckRun& run);
void two_streams(CheckRun& run);
void late_producer(CheckRun& run);
void early_consumer(CheckRun& run);
void queued(CheckRun& run);

// routes.cpp
void routes(CheckRun& run);

// soak.cpp
void soak(CheckRun& run);

// promises.cpp
void determinism(CheckRun& run);
void junk_workspace(CheckRun& run);
void bad_arguments(CheckRun& run);

// experts_calls.cpp
// libthinmm has kernels of their own for few slots, so on a GPU the case also runs under the flag that rules those out.
void run_on_both_routes(CheckRun& run, reference::Case test);
// At the strict level a case that passes runs again under a probe, which shows what hides in the slack of dense
// weights.
harness::Verdict run_with_probes(CheckRun& run, reference::Case test);
// For checks that need very many tokens, calls or cases.
Subject small_experts(const CheckRun& run);
std::vector<Subject> expert_sizes(const CheckRun& run);
void experts_scored(CheckRun& run);
void experts_sizes(CheckRun& run);
void experts_every_m(CheckRun& run);
void experts_routing(CheckRun& run);
void experts_padding(CheckRun& run);
void experts_layout(CheckRun& run);

// experts_numerics.cpp
void experts_rounding(CheckRun& run);
void experts_exact(CheckRun& run);
void experts_probes(CheckRun& run);
void experts_families(CheckRun& run);
void experts_unpack(CheckRun& run);

// experts_ordering.cpp
void experts_replays(CheckRun& run);
void experts_long_run(CheckRun& run);
void experts_streams(CheckRun& run);
void experts_junk(CheckRun& run);
void experts_batches(CheckRun& run);
void experts_same_bits(CheckRun& run);

}  // namespace thinmm::conformance::checks
