// All that the dispatcher, the tables and the tuner know of a kind of route.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "plan/card.hpp"
#include "plan/cost_constants.hpp"
#include "plan/problem.hpp"
#include "plan/route.hpp"

namespace thinmm {

// Everything but a route itself that its layout and cost depend on.
struct Setting {
  const Card& card;
  const Operands& operands;
  Problem problem;
};

// Of one launch from cold L2. It only has to rank routes.
struct Estimate {
  double ns = 0;
  double dram_ns = 0;  // to read its W and x once
  std::int64_t ctas = 0;
};

// What a row's bits depend on: K is shared out as in this kernel with such a configuration.
struct Summation {
  Kernel kernel = Kernel::kGeneral;
  int along = 1;
  int split = 1;

  auto operator<=>(const Summation&) const = default;
};

// Limits that lie close together hinder each other, so this is somewhat more than the largest.
inline double soft_max(std::initializer_list<double> limits, double power = 6) {
  double sum = 0;
  for (const double limit : limits) sum += std::pow(limit, power);
  return std::pow(sum, 1 / power);
}

// A number in a route's name.
struct Field {
  std::string_view key;
  int* value;
  int least;
  int most;
};

// A hint, with the values that are worth timing. Hints that depend on each other form a group.
struct Hint {
  int Route::* member;
  std::vector<int> values;
};
using HintGroups = std::vector<std::vector<Hint>>;

class Kind {
 public:
  virtual ~Kind() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual std::vector<Field> fields(Route& /*route*/) const { return {}; }
  [[nodiscard]] virtual HintGroups hints() const { return {}; }

  // A route for each of its kernels.
  [[nodiscard]] virtual std::vector<Route> compiled() const = 0;
  [[nodiscard]] virtual bool is_compiled(const Route& /*route*/) const { return true; }
  // Whether a plan has the copy of W that it reads, on a card that can run it.
  [[nodiscard]] virtual bool can_read(const Card& card, const Operands& operands) const = 0;
  [[nodiscard]] virtual bool suits_any_m() const { return false; }
  // Of the route's first launch. Empty where it depends on M or on the row.
  [[nodiscard]] virtual std::optional<Summation> summation(const Route& /*route*/, const Operands& /*operands*/) const {
    return std::nullopt;
  }

  // Those that the cost model is to rank, with the usual hints. They need not fit.
  [[nodiscard]] virtual std::vector<Route> routes(const Setting& /*setting*/, bool /*with_tails*/) const { return {}; }
  // Without the route's tail. Empty where it does not fit the problem or the card.
  [[nodiscard]] virtual std::optional<Estimate> estimate(const Route& route, const Setting& setting,
                                                         const CostConstants& constants) const = 0;
};

// In the order of Kernel. The list is in api/kinds.cpp, above all the kinds.
std::span<const Kind* const> kinds();

inline const Kind& kind_of(const Route& route) { return *kinds()[static_cast<std::size_t>(route.kernel())]; }

inline std::optional<Estimate> estimate(const Route& route, const Setting& setting) {
  return kind_of(route).estimate(route, setting, {});
}

}  // namespace thinmm
