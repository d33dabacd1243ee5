// What `--quantization thinmm` makes of a model's parts. ci/engines holds these rules to the plug-in's own.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/model/part.hpp"

namespace thinmm::reference::model {

// Gives each part that the plug-ins leave for its sizes the reason.
void apply_rules(std::vector<Part>& parts);

// Whether a matrix with so many weights outside their rows' windows stays plain.
bool has_too_many_escapes(const Layer& matrix, std::int64_t escapes);

struct Bytes {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

// Of all its matrices.
Bytes bytes_of(const Part& part);

struct Memory {
  Bytes whole;
  Bytes packed;  // as in the plug-in's log line
  std::int64_t packed_matrices = 0;
  std::int64_t packed_expert_layers = 0;
};

Memory memory_of(const std::vector<Part>& parts);

// The packed matrices of a decode step, as one block, at the batches for which engines capture graphs.
Workload workload_of(const Model& model);

// The step's other matrices.
std::vector<Layer> left_in_step(const Model& model);

}  // namespace thinmm::reference::model
