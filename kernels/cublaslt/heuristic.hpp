// cuBLASLt's own choice of algorithm, which is stock's only at a call's exact size: its answer for 704 tokens can be a
// tenth slower at 700 than its answer for 700.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cublaslt/matmul.hpp"

namespace thinmm::cublaslt {

class Heuristic {
 public:
  // A model has many plans of each shape, which share one.
  static std::shared_ptr<const Heuristic> of(const Terms& terms, bool swap);

  // Asks at sizes up to 8192.
  Heuristic(const Terms& terms, bool swap);

  // All that at() can give, so that their kernels can be loaded before the first call.
  [[nodiscard]] std::vector<cublasLtMatmulAlgo_t> algos() const;

  // The answer for the next of those sizes from m on, which costs no question.
  [[nodiscard]] std::optional<cublasLtMatmulAlgo_t> near(std::int64_t m) const;

  // The answer for m tokens if it is among algos(), and otherwise near(m).
  [[nodiscard]] std::optional<cublasLtMatmulAlgo_t> at(std::int64_t m) const;

 private:
  [[nodiscard]] std::optional<cublasLtMatmulAlgo_t> ask(std::int64_t m) const;

  Terms terms_;
  bool swap_;
  std::map<CublasLtAlgorithm, cublasLtMatmulAlgo_t> known_;
  std::map<std::int64_t, cublasLtMatmulAlgo_t> up_to_;

  mutable std::mutex mutex_;
  mutable std::map<std::int64_t, cublasLtMatmulAlgo_t> exact_;
};

}  // namespace thinmm::cublaslt
