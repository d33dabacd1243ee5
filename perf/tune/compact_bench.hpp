// The bench as a compact plan sees it: a route that reads plain weights declines.
#pragma once

#include <memory>

#include "perf/tune/route_bench.hpp"

namespace thinmm::perf {

std::unique_ptr<RouteBench> for_compact_plans(std::unique_ptr<RouteBench> bench);

}  // namespace thinmm::perf
