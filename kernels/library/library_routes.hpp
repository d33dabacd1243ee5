// A plan's cuBLASLt routes. The heuristic can fail during a capture and loading a kernel can synchronise, so both
// happen beforehand, in load().
#pragma once

#include <thinmm/ext.h>

#include <map>

#include "library/matmul.hpp"

namespace thinmm::library {

class LibraryRoutes {
 public:
  explicit LibraryRoutes(const Terms& terms) : terms_(terms) {}

  // Resolves each algorithm and runs it once. One that this cuBLASLt does not know will decline every call.
  void load(const std::vector<dispatch::Route>& routes, const thinmm_allocator& allocator, cudaStream_t stream);

  [[nodiscard]] bool accepts(const dispatch::Route& route, const thinmm_call& call) const;
  // False, with nothing enqueued, where the route cannot take the call.
  bool project(const dispatch::Route& route, const thinmm_call& call, cudaStream_t stream) const;

  [[nodiscard]] const Terms& terms() const { return terms_; }

 private:
  // By the most tokens that each is for.
  using Algos = std::map<std::int64_t, cublasLtMatmulAlgo_t>;

  [[nodiscard]] Algos resolve(const dispatch::LibraryAlgorithm& attributes) const;
  [[nodiscard]] const cublasLtMatmulAlgo_t* find(const dispatch::Route& route, std::int64_t m) const;

  Terms terms_;
  std::map<dispatch::LibraryAlgorithm, Algos> loaded_;
};

}  // namespace thinmm::library
