// cuBLASLt as the dispatcher sees it. This needs no CUDA.
#pragma once

#include "plan/kind.hpp"

namespace thinmm {

class CublasLtKind final : public Kind {
  [[nodiscard]] std::string_view name() const override { return "cublaslt"; }
  [[nodiscard]] std::vector<Route> compiled() const override { return {kHeuristicRoute}; }

  [[nodiscard]] std::vector<Field> fields(Route& route) const override {
    constexpr int kAny = 1 << 20;
    CublasLtAlgorithm& a = route.algorithm;
    return {{"id", &a.id, -1, kAny},        {"swap", &a.swap, 0, 1},        {"tile", &a.tile, 0, kAny},
            {"stages", &a.stages, 0, kAny}, {"splitk", &a.splitk, 1, kAny}, {"swizzle", &a.swizzle, 0, kAny},
            {"option", &a.option, 0, kAny}, {"inner", &a.inner, 0, 0xffff}, {"cluster", &a.cluster, 0, 0xffff}};
  }

  [[nodiscard]] bool can_read(const Card& card, const Operands& operands) const override {
    return operands.aligned_plain && card.cublaslt;
  }

  // Of its heuristic's choice.
  [[nodiscard]] std::optional<Estimate> estimate(const Route& /*route*/, const Setting& setting,
                                                 const CostConstants& c) const override {
    const auto weights = static_cast<double>(setting.problem.rows * setting.operands.k);
    const double dram_ns = 2 * weights / (c.dram_efficiency * setting.card.dram_bytes_per_ns);
    const double flops = 2 * weights * static_cast<double>(setting.problem.m);
    const double tensor_ns = flops / (c.cublaslt_sm_flops_per_ns * setting.card.sms);
    return Estimate{c.cublaslt_start_ns + soft_max({dram_ns, tensor_ns}, c.cublaslt_sharpness), dram_ns};
  }
};

}  // namespace thinmm
