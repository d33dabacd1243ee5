// A Hopper kernel as a kind of route. What sets one kernel apart is in its descriptor.
#pragma once

#include "sm90/parts/compiled.hpp"
#include "sm90/parts/geometry.hpp"

namespace thinmm::sm90 {

struct Descriptor {
  const Compiled& compiled;
  bool reads_plain = false;
  // The fields that its routes have beyond those of all kernels.
  bool has_tiles = false;
  bool has_rows = false;
  bool has_cache_hints = false;
  bool suits_any_m = true;
  HintGroups hints;

  int (*shared_bytes)(const Config&) = nullptr;
  // Completes a geometry whose rows and tokens are cut. False where the route does not fit.
  bool (*place)(const Route&, const Setting&, Geometry&) = nullptr;
  // The routes of one compiled kernel that are worth an estimate.
  std::vector<Route> (*routes)(const Config&, const Setting&) = nullptr;
  // More of them, each with a tail. Null for a kernel whose routes have no such field.
  std::vector<Route> (*routes_with_tails)(const Config&, const Setting&) = nullptr;
  // As Kind's. Null for a kernel whose order always depends on the problem.
  std::optional<Summation> (*summation)(const Route&, const Operands&) = nullptr;
  double (*estimate_ns)(const Config&, const Geometry&, const Setting&, const CostConstants&) = nullptr;
};

// Up to here DRAM is the limit, and packed weights are marked evict-first, or they would push a step's activations out
// of L2. A lone call does not show that gain, so the tuner leaves the mark alone.
inline bool is_streamed(const Problem& problem) { return problem.m <= 160; }

template <class Layout>
int shared_bytes_of(const Config& config) {
  return Layout(config).bytes();
}

class HopperKind final : public Kind {
 public:
  explicit HopperKind(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  static const HopperKind& of(const Route& route) { return static_cast<const HopperKind&>(kind_of(route)); }

  [[nodiscard]] const Descriptor& descriptor() const { return descriptor_; }
  // The place among its configurations of the one that runs this; their number if there is none.
  [[nodiscard]] std::size_t index_of(Config config) const;

  [[nodiscard]] std::string_view name() const override { return descriptor_.compiled.name; }
  [[nodiscard]] std::vector<Field> fields(Route& route) const override;
  [[nodiscard]] HintGroups hints() const override { return descriptor_.hints; }
  [[nodiscard]] std::vector<Route> compiled() const override;
  [[nodiscard]] bool is_compiled(const Route& route) const override;
  [[nodiscard]] bool can_read(const Card& card, const Operands& operands) const override;
  [[nodiscard]] bool suits_any_m() const override { return descriptor_.suits_any_m; }
  [[nodiscard]] std::optional<Summation> summation(const Route& route, const Operands& operands) const override;
  [[nodiscard]] std::vector<Route> routes(const Setting& setting, bool with_tails) const override;
  [[nodiscard]] std::optional<Estimate> estimate(const Route& route, const Setting& setting,
                                                 const CostConstants& constants) const override;

 private:
  Descriptor descriptor_;
};

}  // namespace thinmm::sm90
