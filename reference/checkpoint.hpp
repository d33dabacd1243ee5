// A model's real weights, and the workload that they make. Every failure is an InputError.
#pragma once

#include <string>
#include <vector>

#include "reference/safetensors.hpp"
#include "reference/workload.hpp"

namespace thinmm::reference {

struct Checkpoint {
  std::string name;
  std::vector<Layer> matrices;      // the BF16 and FP32 ones, each named as its tensor; "layers.2" before "layers.10"
  std::vector<TensorEntry> others;  // of two dimensions or more
  std::vector<std::string> notes;   // what was left out, for the user
  bool numbered = false;            // it has several numbered layers
};

// That of the file or folder, or OWNER/NAME for one in Hugging Face's cache.
std::string name_of_model(const std::string& path);

// A .safetensors file, a sharded index or a model folder. Reads headers only. With shell-style patterns, only the
// tensors that match one.
Checkpoint open_checkpoint(const std::string& path, const std::vector<std::string>& patterns = {});

// One layer for each role: the matrices of one size whose names differ only in their numbers. In a model of numbered
// layers, what lies outside them (embeddings, the head) runs once a step and would swamp the score: it is left out,
// with a note. A layer's count times the depth is the number of its matrices.
Workload workload_of_checkpoint(Checkpoint& checkpoint);

}  // namespace thinmm::reference
