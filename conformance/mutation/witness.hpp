// Proves a mutation wrong by one call. It shares neither data nor bounds with the gate, which it is there to test.
#pragma once

#include <optional>
#include <string>

#include "conformance/mutation/grammar.hpp"

namespace thinmm::mutation {

// The call and what it did wrong; empty if it did nothing that a correct kernel might not.
// Throws std::logic_error if the same call seems to prove the honest kernel wrong too.
std::optional<std::string> find_witness(const Mutation& mutation);

}  // namespace thinmm::mutation
