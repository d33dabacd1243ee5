// libthinmm lists a bare route for each kernel. The gate wants every other field of a route tried too.
#pragma once

#include <string>
#include <vector>

#include "harness/server/candidate/candidate.hpp"

namespace thinmm::harness {

// Each route with some fields set, and every seventh again with a tail, as far as the plan permits them.
std::vector<std::string> sample_routes(const Candidate& candidate, const Plan& plan);

}  // namespace thinmm::harness
