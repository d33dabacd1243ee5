#include "library/library_routes.hpp"

#include <mutex>
#include <set>
#include <tuple>

#include "device/runtime.hpp"
#include "plan/buffer.hpp"

namespace thinmm::library {
namespace {

// The sizes at which the heuristic is asked; a call takes the answer for the next size up. They lie close at first,
// because a tile that hangs far past the last token is slow.
std::vector<std::int64_t> heuristic_tokens() {
  std::vector<std::int64_t> sizes;
  for (std::int64_t m = 8; m <= 288; m += 8) sizes.push_back(m);
  for (const std::int64_t m : {320, 384, 448, 512, 640, 768, 896, 1024, 1280, 1536, 2048, 3072, 4096, 8192})
    sizes.push_back(m);
  return sizes;
}

constexpr std::int64_t kTrialTokens = 8;

thinmm_call contiguous_call(const Terms& terms, std::int64_t m) {
  return {.m = m, .ldx = round_up<std::int64_t>(terms.matrix.k, 8), .ldy = terms.n(), .rows = terms.n()};
}

// True the first time that this process is about to use an algorithm's kernels on a device.
bool is_new(const Terms& terms, const dispatch::LibraryAlgorithm& attributes) {
  static std::mutex mutex;
  static std::set<std::tuple<cublasLtHandle_t, bool, dispatch::LibraryAlgorithm>> seen;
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
    memory_ = Buffer(allocator, kWorkspaceBytes + y_bytes + zero_bytes, stream);
    device::check(cudaMemsetAsync(memory_.data(), 0, memory_.bytes(), stream), "clearing memory");
    call_.workspace = memory_.data();
    call_.y = memory_.data<char>() + kWorkspaceBytes;
    call_.x = memory_.data<char>() + kWorkspaceBytes + y_bytes;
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

LibraryRoutes::Algos LibraryRoutes::resolve(const dispatch::LibraryAlgorithm& attributes) const {
  Algos algos;
  if (attributes.id >= 0) {
    if (const auto algo = make_algo(terms_, attributes)) algos.emplace(0, *algo);
    return algos;
  }
  for (const std::int64_t m : heuristic_tokens()) {
    const auto best = Matmul(terms_, contiguous_call(terms_, m), attributes.swap != 0).suggestions(1);
    if (!best.empty()) algos.emplace(m, best.front());
  }
  return algos;
}

void LibraryRoutes::load(const std::vector<dispatch::Route>& routes, const thinmm_allocator& allocator,
                         cudaStream_t stream) {
  std::optional<Trial> trial;
  for (const dispatch::Route& route : routes) {
    if (loaded_.contains(route.algorithm)) continue;
    const bool swap = route.algorithm.swap != 0;
    for (const auto& [m, algo] : loaded_[route.algorithm] = resolve(route.algorithm)) {
      if (!is_new(terms_, attributes_of(algo, swap))) continue;
      if (!trial) trial.emplace(terms_, allocator, stream);
      trial->run(algo, swap);
    }
  }
  if (trial) device::check(cudaStreamSynchronize(stream), "loading cuBLASLt's kernels");
}

const cublasLtMatmulAlgo_t* LibraryRoutes::find(const dispatch::Route& route, std::int64_t m) const {
  const auto loaded = loaded_.find(route.algorithm);
  if (loaded == loaded_.end() || loaded->second.empty()) return nullptr;
  const auto fitting = loaded->second.lower_bound(m);
  return fitting != loaded->second.end() ? &fitting->second : &loaded->second.rbegin()->second;
}

bool LibraryRoutes::accepts(const dispatch::Route& route, const thinmm_call& call) const {
  const cublasLtMatmulAlgo_t* algo = find(route, call.m);
  return algo != nullptr && Matmul(terms_, call, route.algorithm.swap != 0).accepts(*algo);
}

bool LibraryRoutes::project(const dispatch::Route& route, const thinmm_call& call, cudaStream_t stream) const {
  const cublasLtMatmulAlgo_t* algo = find(route, call.m);
  if (algo == nullptr) return false;
  const Matmul matmul(terms_, call, route.algorithm.swap != 0);
  return matmul.accepts(*algo) && matmul.run(*algo, stream);
}

}  // namespace thinmm::library
