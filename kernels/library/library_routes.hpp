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

  // An algorithm that this cuBLASLt does not know will decline every call.
  void resolve(const std::vector<Route>& routes);
  // Also runs each once, if this process has not.
  void load(const std::vector<Route>& routes, const thinmm_allocator& allocator, cudaStream_t stream);

  [[nodiscard]] bool accepts(const Route& route, const thinmm_call& call) const;
  // False, with nothing enqueued, where the route cannot take the call.
  bool project(const Route& route, const thinmm_call& call, cudaStream_t stream) const;

  [[nodiscard]] const Terms& terms() const { return terms_; }

 private:
  // By the most tokens that each is for.
  using Algos = std::map<std::int64_t, cublasLtMatmulAlgo_t>;

  [[nodiscard]] Algos algos_of(const LibraryAlgorithm& attributes) const;
  [[nodiscard]] const cublasLtMatmulAlgo_t* find(const Route& route, std::int64_t m) const;

  Terms terms_;
  std::map<LibraryAlgorithm, Algos> resolved_;
};

}  // namespace thinmm::library
