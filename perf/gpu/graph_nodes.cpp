#include "perf/gpu/graph_nodes.hpp"

#include <fmt/core.h>

#include "harness/server/device/driver_function.hpp"

namespace thinmm::perf {
namespace {

using harness::cuda_check;

// A child graph is one node.
std::vector<cudaGraphNode_t> nodes_of(cudaGraph_t graph) {
  std::size_t count = 0;
  cuda_check(cudaGraphGetNodes(graph, nullptr, &count), "counting a graph's nodes");
  std::vector<cudaGraphNode_t> nodes(count);
  if (count > 0) cuda_check(cudaGraphGetNodes(graph, nodes.data(), &count), "listing a graph's nodes");
  return nodes;
}

cudaGraphNodeType type_of(cudaGraphNode_t node) {
  cudaGraphNodeType type{};
  cuda_check(cudaGraphNodeGetType(node, &type), "reading a graph node's type");
  return type;
}

// Other nodes hand work to the host or to another stream, or keep memory between replays.
std::optional<std::string> inspect_nodes(cudaGraph_t graph, std::size_t& kernels) {
  for (cudaGraphNode_t node : nodes_of(graph)) {
    const cudaGraphNodeType type = type_of(node);
    if (type == cudaGraphNodeTypeKernel) {
      ++kernels;
    } else if (type == cudaGraphNodeTypeGraph) {
      cudaGraph_t child = nullptr;
      cuda_check(cudaGraphChildGraphNodeGetGraph(node, &child), "opening a child graph");
      if (auto fault = inspect_nodes(child, kernels)) return fault;
    } else if (type == cudaGraphNodeTypeHost) {
      return "the graph calls a host function";
    } else if (type != cudaGraphNodeTypeMemcpy && type != cudaGraphNodeTypeMemset && type != cudaGraphNodeTypeEmpty) {
      return fmt::format("the graph has a node that is no kernel, copy or memset (cudaGraphNodeType {})",
                         static_cast<int>(type));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> why_unfit(const harness::Graph& graph) {
  std::size_t kernels = 0;
  if (auto fault = inspect_nodes(static_cast<cudaGraph_t>(graph.handle()), kernels)) return fault;
  if (kernels == 0) return "the graph holds no kernel: the work went to another stream or thread";
  return std::nullopt;
}

std::vector<Launch> launches_of(const harness::Graph& graph) {
  // The runtime's own function knows only the kernels that were launched through it.
  static const harness::DriverFunction<decltype(cuGraphKernelNodeGetParams)> kGetParams{"cuGraphKernelNodeGetParams"};
  std::vector<Launch> launches;
  for (cudaGraphNode_t node : nodes_of(static_cast<cudaGraph_t>(graph.handle()))) {
    if (type_of(node) != cudaGraphNodeTypeKernel) continue;
    CUDA_KERNEL_NODE_PARAMS params{};
    kGetParams(node, &params);
    const void* function = params.func != nullptr ? static_cast<const void*>(params.func) : params.kern;
    launches.push_back(
        {reinterpret_cast<std::uintptr_t>(function), {params.gridDimX, params.gridDimY, params.gridDimZ}});
  }
  return launches;
}

}  // namespace thinmm::perf
