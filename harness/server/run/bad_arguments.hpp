// A bad argument gives a status and a sentence that names it, leaves y untouched and leaves no CUDA error pending.
#pragma once

#include <string>
#include <vector>

#include "harness/protocol/verdict.hpp"
#include "harness/server/run/bench.hpp"

namespace thinmm::harness {

std::vector<std::string> bad_argument_names();

Verdict try_bad_argument(Bench& bench, std::size_t index);

}  // namespace thinmm::harness
