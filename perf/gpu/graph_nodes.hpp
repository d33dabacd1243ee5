#pragma once

#include <cuda_runtime_api.h>

#include <vector>

namespace thinmm::perf {

struct GraphNode {
  cudaGraphNode_t handle = nullptr;
  cudaGraphNodeType type{};
};

// A child graph is one node.
std::vector<GraphNode> nodes_of(cudaGraph_t graph);

}  // namespace thinmm::perf
