// Mutations in words, for the report.
#pragma once

#include <string>

#include "conformance/mutation/grammar.hpp"

namespace thinmm::mutation {

// "stale state" or "pair", or else for the first condition "size", "alignment", "call count", "flag", "value" or
// "routing".
const char* kind_of(const Mutation& mutation);

std::string describe(const Mutation& mutation);

}  // namespace thinmm::mutation
