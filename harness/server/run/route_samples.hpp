// libthinmm lists a bare route for each kernel. The gate wants every other field of a route tried too.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace thinmm::harness {

// Each route with some fields set, and every seventh again with a tail, as far as the plan permits them.
std::vector<std::string> sample_routes(const std::vector<std::string>& bare,
                                       const std::function<bool(const std::string&)>& permits);

}  // namespace thinmm::harness
