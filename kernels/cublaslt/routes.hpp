// A plan's cuBLASLt routes. Loading a kernel can synchronise, so that happens beforehand, in load().
#pragma once

#include <thinmm/ext.h>

#include <map>

#include "cublaslt/heuristic.hpp"

namespace thinmm::cublaslt {

class Routes {
 public:
  explicit Routes(const Terms& terms) : terms_(terms) {}

  // Runs each algorithm once, if this process has not. One that this cuBLASLt does not know will decline every call.
  void load(const std::vector<Route>& routes, const thinmm_allocator& allocator, cudaStream_t stream);

  [[nodiscard]] bool accepts(const Route& route, const thinmm_call& call) const;
  // False, with nothing enqueued, where the route cannot take the call.
  bool project(const Route& route, const thinmm_call& call, cudaStream_t stream) const;

  [[nodiscard]] const Terms& terms() const { return terms_; }

 private:
  using Answer = decltype(&Heuristic::at);

  // At most one of the two.
  struct Resolved {
    std::shared_ptr<const Heuristic> heuristic;
    std::optional<cublasLtMatmulAlgo_t> fixed;
  };

  const Resolved& resolve(const CublasLtAlgorithm& attributes);
  [[nodiscard]] std::optional<cublasLtMatmulAlgo_t> find(const Route& route, std::int64_t m, Answer answer) const;

  Terms terms_;
  std::map<CublasLtAlgorithm, Resolved> resolved_;
};

}  // namespace thinmm::cublaslt
