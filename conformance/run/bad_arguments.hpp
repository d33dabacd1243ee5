// A bad argument gives a status and a sentence that names it, leaves y untouched and leaves no CUDA error pending.
#pragma once

#include <string>
#include <vector>

#include "conformance/run/bench.hpp"
#include "conformance/run/verdict.hpp"

namespace thinmm::conformance {

std::vector<std::string> bad_argument_names();

Verdict try_bad_argument(Bench& bench, std::size_t index);

}  // namespace thinmm::conformance
