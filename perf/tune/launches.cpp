#include "perf/tune/launches.hpp"

#include "harness/server/device/driver_function.hpp"
#include "perf/gpu/graph_nodes.hpp"

namespace thinmm::perf {

std::vector<Launch> launches_of(const harness::Graph& graph) {
  // The runtime's own function knows only the kernels that were launched through it.
  static const harness::DriverFunction<decltype(cuGraphKernelNodeGetParams)> kGetParams{"cuGraphKernelNodeGetParams"};
  std::vector<Launch> launches;
  for (auto [node, type] : nodes_of(static_cast<cudaGraph_t>(graph.handle()))) {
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
