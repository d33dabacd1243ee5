#include "perf/tune/launches.hpp"

#include "harness/server/device/driver_function.hpp"

namespace thinmm::perf {

std::vector<Launch> launches_of(const harness::Graph& graph) {
  using harness::cuda_check;
  // The runtime's own function knows only the kernels that were launched through it.
  static const harness::DriverFunction<decltype(cuGraphKernelNodeGetParams)> kGetParams{"cuGraphKernelNodeGetParams"};
  auto* const handle = static_cast<cudaGraph_t>(graph.handle());
  std::size_t count = 0;
  cuda_check(cudaGraphGetNodes(handle, nullptr, &count), "counting a graph's nodes");
  std::vector<cudaGraphNode_t> nodes(count);
  cuda_check(cudaGraphGetNodes(handle, nodes.data(), &count), "listing a graph's nodes");
  std::vector<Launch> launches;
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    cuda_check(cudaGraphNodeGetType(node, &type), "reading a graph node's type");
    if (type != cudaGraphNodeTypeKernel) continue;
    CUDA_KERNEL_NODE_PARAMS params{};
    kGetParams(node, &params);
    const void* function = params.func != nullptr ? static_cast<const void*>(params.func) : params.kern;
    launches.push_back(
        {reinterpret_cast<std::uintptr_t>(function), {params.gridDimX, params.gridDimY, params.gridDimZ}});
  }
  return launches;
}

}  // namespace thinmm::perf
