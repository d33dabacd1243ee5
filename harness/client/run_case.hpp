// Runs cases on a worker's first candidate.
#pragma once

#include <string>
#include <vector>

#include "harness/client/worker.hpp"
#include "harness/protocol/verdict.hpp"
#include "reference/case.hpp"

namespace thinmm::harness {

// In seconds: ten times or more what the reference and a naive kernel need.
double deadline_for(const reference::Case& test, DeviceKind device);

// A crash, a hang or a CUDA fault is a verdict too, and the next case gets a new worker. A small case takes about a
// millisecond. The deadline grows with the case; a positive deadline_seconds replaces it.
// Throws support::InputError for an invalid case or a candidate that does not load.
Verdict run_case(Worker& worker, const reference::Case& test, double deadline_seconds = 0);

// A failure if the candidate crashes or hangs while its plans are released and its process ends.
Verdict tear_down(Worker& worker);

// The routes that a plan for these weights lists; none unless the candidate is ours. Throws like Worker::request.
std::vector<std::string> list_routes(Worker& worker, const reference::Weights& weights);

// Neighbouring M for which libthinmm takes the same route for the same reason, given contiguous operands.
struct RouteRange {
  std::int64_t least_m = 0;
  std::int64_t most_m = 0;
  std::string route;
  std::string reason;
};

// Of these rising token counts, each on the rows that the layer uses for it. Throws like Worker::request.
std::vector<RouteRange> route_ranges(Worker& worker, const reference::Layer& layer, const reference::Weights& weights,
                                     const std::vector<std::int64_t>& counts);

// The wrong arguments that a candidate must refuse, in words, and the trial of one of them.
std::vector<std::string> list_bad_arguments(Worker& worker);
Verdict run_bad_argument(Worker& worker, std::size_t index);

}  // namespace thinmm::harness
