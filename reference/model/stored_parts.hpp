// What an engine would hold of a checkpoint, on one rank.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/checkpoint.hpp"
#include "reference/model/part.hpp"

namespace thinmm::reference::model {

// Goes by the tensors' names. `escapes` has the number of each of the checkpoint's matrices.
std::vector<Part> parts_by_name(const Checkpoint& checkpoint, const std::vector<std::int64_t>& escapes);

// A config knows more than names do, such as a tied head that is stored twice, but it does not know the values.
void leave_what_does_not_pack(std::vector<Part>& parts, const std::vector<Part>& by_name);

}  // namespace thinmm::reference::model
