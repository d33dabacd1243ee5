#include "cublaslt/heuristic.hpp"

#include <bit>
#include <tuple>

namespace thinmm::cublaslt {
namespace {

constexpr std::int64_t kLargestAsked = 8192;

// An answer takes up to 0.3 ms, so a small matrix is asked at fewer sizes.
std::int64_t step_after(std::int64_t m, const Terms& terms) {
  constexpr std::int64_t kLeastLargeWeights = std::int64_t{1} << 22;
  const std::int64_t steps_in_octave = terms.n() * terms.matrix.k >= kLeastLargeWeights ? 32 : 2;
  const auto octave = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(m)));
  return std::max<std::int64_t>(8, octave / steps_in_octave);
}

}  // namespace

std::shared_ptr<const Heuristic> Heuristic::of(const Terms& terms, bool swap) {
  constexpr std::size_t kMostShapes = 256;
  using Shape = std::tuple<cublasLtHandle_t, std::int64_t, std::int64_t, std::int64_t, int, bool, bool>;
  static std::mutex mutex;
  static std::map<Shape, std::shared_ptr<const Heuristic>> shared;
  const std::scoped_lock lock(mutex);
  if (shared.size() > kMostShapes) shared.clear();
  const format::Matrix& w = terms.matrix;
  auto& heuristic = shared[{terms.handle, w.n, w.k, w.ld, terms.per_row, terms.f32_output, swap}];
  if (!heuristic) heuristic = std::make_shared<const Heuristic>(terms, swap);
  return heuristic;
}

// Round sizes have answers of their own, so the size before each is asked too. That one stands in for those below it.
Heuristic::Heuristic(const Terms& terms, bool swap) : terms_(terms), swap_(swap) {
  terms_.matrix.data = nullptr;
  for (std::int64_t m = 8; m <= kLargestAsked; m += step_after(m, terms)) {
    for (const std::int64_t size : {m - 1, m}) {
      const std::optional<cublasLtMatmulAlgo_t> algo = ask(size);
      if (!algo) continue;
      known_.emplace(attributes_of(*algo, swap), *algo);
      up_to_.emplace(size, *algo);
    }
  }
}

std::vector<cublasLtMatmulAlgo_t> Heuristic::algos() const {
  std::vector<cublasLtMatmulAlgo_t> all;
  all.reserve(known_.size());
  for (const auto& [attributes, algo] : known_) all.push_back(algo);
  return all;
}

std::optional<cublasLtMatmulAlgo_t> Heuristic::near(std::int64_t m) const {
  if (up_to_.empty()) return std::nullopt;
  const auto next = up_to_.lower_bound(m);
  return next == up_to_.end() ? up_to_.rbegin()->second : next->second;
}

std::optional<cublasLtMatmulAlgo_t> Heuristic::at(std::int64_t m) const {
  const auto next = up_to_.lower_bound(m);
  if (next == up_to_.end() || next->first == m) return near(m);
  const std::scoped_lock lock(mutex_);
  if (const auto asked = exact_.find(m); asked != exact_.end()) return asked->second;
  // Another algorithm's kernel would be loaded by this call, which could synchronise.
  const std::optional<cublasLtMatmulAlgo_t> algo = ask(m);
  return exact_[m] = algo && known_.contains(attributes_of(*algo, swap_)) ? *algo : next->second;
}

std::optional<cublasLtMatmulAlgo_t> Heuristic::ask(std::int64_t m) const {
  const std::vector<cublasLtMatmulAlgo_t> best = Matmul(terms_, contiguous_call(terms_, m), swap_).suggestions(1);
  return best.empty() ? std::nullopt : std::optional(best.front());
}

}  // namespace thinmm::cublaslt
