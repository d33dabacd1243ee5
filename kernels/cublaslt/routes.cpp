#include "cublaslt/routes.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <mutex>
#include <set>
#include <tuple>

#include "cuda/runtime.hpp"
#include "plan/buffer.hpp"

namespace thinmm::cublaslt {
namespace {

constexpr std::int64_t kTrialTokens = 8;

// True the first time that this process is about to use an algorithm's kernels on a device.
bool is_new(const Terms& terms, const CublasLtAlgorithm& attributes) {
  static std::mutex mutex;
  static std::set<std::tuple<cublasLtHandle_t, bool, CublasLtAlgorithm>> seen;
  const std::scoped_lock lock(mutex);
  return seen.emplace(terms.handle, terms.f32_output, attributes).second;
}

// Small calls on zeros, whose only purpose is to make cuBLASLt load its kernels.
class Trial {
 public:
  Trial(const Terms& terms, const thinmm_allocator& allocator, cudaStream_t stream)
      : terms_(terms), stream_(stream), call_(contiguous_call(terms, kTrialTokens)) {
    const auto y_bytes = round_up<std::size_t>(kTrialTokens * call_.ldy * terms.y_bytes(), kBufferAlignment);
    const std::size_t zero_bytes = std::max<std::size_t>(kTrialTokens * call_.ldx * 2, y_bytes);
    memory_ = Buffer(allocator, terms.workspace_bytes + y_bytes + zero_bytes, stream);
    gpu::check(cudaMemsetAsync(memory_.data(), 0, memory_.bytes(), stream), "clearing memory");
    call_.workspace = memory_.data();
    call_.y = memory_.data<char>() + terms.workspace_bytes;
    call_.x = memory_.data<char>() + terms.workspace_bytes + y_bytes;
  }

  void run(const cublasLtMatmulAlgo_t& algo, bool swap) {
    for (const void* bias : {static_cast<const void*>(nullptr), call_.x}) {
      call_.bias = bias;
      const Matmul matmul(terms_, call_, swap);
      if (matmul.accepts(algo)) matmul.run(algo, stream_);
    }
  }

 private:
  const Terms& terms_;
  cudaStream_t stream_;
  thinmm_call call_;
  Buffer memory_;
};

}  // namespace

const Routes::Resolved& Routes::resolve(const CublasLtAlgorithm& attributes) {
  if (const auto known = resolved_.find(attributes); known != resolved_.end()) return known->second;
  return resolved_[attributes] = attributes.id < 0 ? Resolved{.heuristic = Heuristic::of(terms_, attributes.swap != 0)}
                                                   : Resolved{.fixed = make_algo(terms_, attributes)};
}

void Routes::load(const std::vector<Route>& routes, const thinmm_allocator& allocator, cudaStream_t stream) {
  std::optional<Trial> trial;
  for (const Route& route : routes) {
    const bool swap = route.algorithm.swap != 0;
    const auto& [heuristic, fixed] = resolve(route.algorithm);
    std::vector<cublasLtMatmulAlgo_t> algos = heuristic ? heuristic->algos() : std::vector<cublasLtMatmulAlgo_t>();
    if (fixed) algos.push_back(*fixed);
    for (const cublasLtMatmulAlgo_t& algo : algos) {
      if (!is_new(terms_, attributes_of(algo, swap))) continue;
      if (!trial) trial.emplace(terms_, allocator, stream);
      trial->run(algo, swap);
    }
  }
  if (trial) gpu::check(cudaStreamSynchronize(stream), "loading cuBLASLt's kernels");
}

std::optional<cublasLtMatmulAlgo_t> Routes::find(const Route& route, std::int64_t m, Answer answer) const {
  const auto found = resolved_.find(route.algorithm);
  if (found == resolved_.end()) return std::nullopt;
  return found->second.heuristic ? std::invoke(answer, *found->second.heuristic, m) : found->second.fixed;
}

// Either answer will do, so the cheap one goes first: listing the routes of every M would take seconds otherwise.
bool Routes::accepts(const Route& route, const thinmm_call& call) const {
  return std::ranges::any_of(std::array{&Heuristic::near, &Heuristic::at}, [&](Answer answer) {
    const std::optional<cublasLtMatmulAlgo_t> algo = find(route, call.m, answer);
    return algo && Matmul(terms_, call, route.algorithm.swap != 0).accepts(*algo);
  });
}

bool Routes::project(const Route& route, const thinmm_call& call, cudaStream_t stream) const {
  for (const Answer answer : {&Heuristic::at, &Heuristic::near}) {
    const std::optional<cublasLtMatmulAlgo_t> algo = find(route, call.m, answer);
    if (!algo) return false;
    const Matmul matmul(terms_, call, route.algorithm.swap != 0);
    if (matmul.accepts(*algo)) return matmul.run(*algo, stream);
  }
  return false;
}

}  // namespace thinmm::cublaslt
