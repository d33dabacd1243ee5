#include "library/library_routes.hpp"

#include <bit>
#include <mutex>
#include <set>
#include <tuple>

#include "cuda/runtime.hpp"
#include "plan/buffer.hpp"

namespace thinmm::library {
namespace {

// A call takes the heuristic's answer for the next size up at which it was asked. Those lie close, because the best
// tile changes with the number of waves, and one that hangs far past the last token is slow.
std::int64_t next_asked_size(std::int64_t m) {
  return m + std::max<std::int64_t>(8, static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(m)) / 32));
}

constexpr std::int64_t kTrialTokens = 8;

thinmm_call contiguous_call(const Terms& terms, std::int64_t m) {
  return {.m = m, .ldx = round_up<std::int64_t>(terms.matrix.k, 8), .ldy = terms.n(), .rows = terms.n()};
}

// A model has many plans of each shape, so the answers are kept.
std::map<std::int64_t, cublasLtMatmulAlgo_t> heuristic_algos(const Terms& terms, bool swap) {
  constexpr std::int64_t kLargestAsked = 8192;
  constexpr std::size_t kMostShapes = 256;
  using Shape = std::tuple<cublasLtHandle_t, std::int64_t, std::int64_t, std::int64_t, int, bool, bool>;
  static std::mutex mutex;
  static std::map<Shape, std::map<std::int64_t, cublasLtMatmulAlgo_t>> answers;
  const std::scoped_lock lock(mutex);
  const format::Matrix& w = terms.matrix;
  const Shape shape{terms.handle, w.n, w.k, w.ld, terms.per_row, terms.f32_output, swap};
  if (const auto known = answers.find(shape); known != answers.end()) return known->second;
  std::map<std::int64_t, cublasLtMatmulAlgo_t> algos;
  for (std::int64_t m = 8; m <= kLargestAsked; m = next_asked_size(m)) {
    const auto best = Matmul(terms, contiguous_call(terms, m), swap).suggestions(1);
    if (!best.empty()) algos.emplace(m, best.front());
  }
  if (answers.size() == kMostShapes) answers.clear();
  return answers[shape] = algos;
}

// True the first time that this process is about to use an algorithm's kernels on a device.
bool is_new(const Terms& terms, const LibraryAlgorithm& attributes) {
  static std::mutex mutex;
  static std::set<std::tuple<cublasLtHandle_t, bool, LibraryAlgorithm>> seen;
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
    gpu::check(cudaMemsetAsync(memory_.data(), 0, memory_.bytes(), stream), "clearing memory");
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

LibraryRoutes::Algos LibraryRoutes::algos_of(const LibraryAlgorithm& attributes) const {
  if (attributes.id < 0) return heuristic_algos(terms_, attributes.swap != 0);
  const auto algo = make_algo(terms_, attributes);
  return algo ? Algos{{0, *algo}} : Algos{};
}

void LibraryRoutes::resolve(const std::vector<Route>& routes) {
  for (const Route& route : routes) {
    if (!resolved_.contains(route.algorithm)) resolved_.emplace(route.algorithm, algos_of(route.algorithm));
  }
}

void LibraryRoutes::load(const std::vector<Route>& routes, const thinmm_allocator& allocator, cudaStream_t stream) {
  resolve(routes);
  std::optional<Trial> trial;
  for (const Route& route : routes) {
    const bool swap = route.algorithm.swap != 0;
    for (const auto& [m, algo] : resolved_.at(route.algorithm)) {
      if (!is_new(terms_, attributes_of(algo, swap))) continue;
      if (!trial) trial.emplace(terms_, allocator, stream);
      trial->run(algo, swap);
    }
  }
  if (trial) gpu::check(cudaStreamSynchronize(stream), "loading cuBLASLt's kernels");
}

const cublasLtMatmulAlgo_t* LibraryRoutes::find(const Route& route, std::int64_t m) const {
  const auto algos = resolved_.find(route.algorithm);
  if (algos == resolved_.end() || algos->second.empty()) return nullptr;
  const auto fitting = algos->second.lower_bound(m);
  return fitting != algos->second.end() ? &fitting->second : &algos->second.rbegin()->second;
}

bool LibraryRoutes::accepts(const Route& route, const thinmm_call& call) const {
  const cublasLtMatmulAlgo_t* algo = find(route, call.m);
  return algo != nullptr && Matmul(terms_, call, route.algorithm.swap != 0).accepts(*algo);
}

bool LibraryRoutes::project(const Route& route, const thinmm_call& call, cudaStream_t stream) const {
  const cublasLtMatmulAlgo_t* algo = find(route, call.m);
  if (algo == nullptr) return false;
  const Matmul matmul(terms_, call, route.algorithm.swap != 0);
  return matmul.accepts(*algo) && matmul.run(*algo, stream);
}

}  // namespace thinmm::library
