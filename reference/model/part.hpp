// The matrices that one rank of an engine holds.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reference/workload.hpp"

namespace thinmm::reference::model {

// Matrices of one role and size. The layer's count is that of the whole model.
struct Part {
  Layer layer;
  std::string why_left;  // to the engine; empty if it is packed
  bool in_step = true;   // a decode step multiplies by it
  bool tied = false;     // its memory is another part's
};

struct Model {
  std::string name;
  std::string architecture;
  std::int64_t ranks = 1;
  std::vector<Part> parts;
  std::vector<std::string> notes;  // for the user
};

// Reasons that a config and a checkpoint both give.
inline constexpr const char* kEmbedding = "an embedding, of which a step reads a few rows";
inline constexpr const char* kReadDirectly = "the engine's kernels read the weights directly";
inline constexpr const char* kNoLinearLayer = "no linear layer";

}  // namespace thinmm::reference::model
