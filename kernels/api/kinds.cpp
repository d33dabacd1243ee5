#include <array>

#include "cublaslt/kind.hpp"
#include "sm90/kernels.hpp"
#include "sm90/parts/hopper_kind.hpp"

namespace thinmm {
namespace {

// The last resort, so it is never ranked.
class GeneralKind final : public Kind {
  [[nodiscard]] std::string_view name() const override { return "general"; }
  [[nodiscard]] std::vector<Route> compiled() const override { return {kGeneralRoute}; }
  [[nodiscard]] bool can_read(const Card& /*card*/, const Operands& operands) const override { return operands.whole; }
  [[nodiscard]] std::optional<Summation> summation(const Route& /*route*/,
                                                   const Operands& /*operands*/) const override {
    return Summation{};
  }
  [[nodiscard]] std::optional<Estimate> estimate(const Route& /*route*/, const Setting& /*setting*/,
                                                 const CostConstants& /*constants*/) const override {
    return Estimate{.ns = INFINITY};
  }
};

}  // namespace

std::span<const Kind* const> kinds() {
  static const CublasLtKind kCublasLt;
  static const GeneralKind kGeneral;
  static const std::array<const Kind*, 6> kAll{&sm90::stream_kind(), &sm90::packed_kind(), &sm90::plain_kind(),
                                               &sm90::wide_kind(),   &kCublasLt,           &kGeneral};
  return kAll;
}

}  // namespace thinmm
