#include "perf/gpu/graph_nodes.hpp"

#include "harness/server/device/cuda_check.hpp"

namespace thinmm::perf {

std::vector<GraphNode> nodes_of(cudaGraph_t graph) {
  using harness::cuda_check;
  std::size_t count = 0;
  cuda_check(cudaGraphGetNodes(graph, nullptr, &count), "counting a graph's nodes");
  std::vector<cudaGraphNode_t> handles(count);
  if (count > 0) cuda_check(cudaGraphGetNodes(graph, handles.data(), &count), "listing a graph's nodes");
  std::vector<GraphNode> nodes;
  nodes.reserve(handles.size());
  for (cudaGraphNode_t handle : handles) {
    cudaGraphNodeType type{};
    cuda_check(cudaGraphNodeGetType(handle, &type), "reading a graph node's type");
    nodes.push_back({handle, type});
  }
  return nodes;
}

}  // namespace thinmm::perf
