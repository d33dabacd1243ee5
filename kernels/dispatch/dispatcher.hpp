// From a problem to its route: a pure function of the problem, the card and the tables.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dispatch/ranking.hpp"
#include "dispatch/table.hpp"

namespace thinmm::dispatch {

struct Choice {
  Route route;
  std::string reason;
  std::optional<Tail> tail;  // where the route leaves rows of the problem to a second launch
};

class Dispatcher {
 public:
  // Tables for other cards are passed over; earlier tables come first.
  Dispatcher(Card card, const Operands& operands, std::span<const Table* const> tables);

  // For a part of the same card. No table holds there, and a batch-invariant plan keeps its bits.
  [[nodiscard]] Dispatcher on_part(Card part) const;

  // In order of preference. All but the last are cuBLASLt routes, which may decline a call; the last takes any.
  [[nodiscard]] std::vector<Choice> choose(const Problem& problem) const;

  // The cost model's candidates, in a batch-invariant plan's order of summation.
  [[nodiscard]] std::vector<RankedRoute> rank(const Problem& problem) const;

  // For a route that the plan permits.
  [[nodiscard]] Choice choice_of(const Route& route, const Problem& problem, std::string reason) const;

  // Problems with the same key get the same choices.
  [[nodiscard]] Problem key_of(const Problem& problem) const;

  // The cuBLASLt routes that choose() can give, so that they can be loaded before the first call.
  [[nodiscard]] std::vector<Route> cublaslt_routes() const;

  // One for every compiled kernel that the plan permits.
  [[nodiscard]] std::vector<Route> compiled_routes() const;

  // Whether a route keeps the plan's promises, batch invariance among them.
  [[nodiscard]] bool permits(const Route& route) const;

  [[nodiscard]] const Card& card() const { return card_; }
  [[nodiscard]] const Operands& operands() const { return operands_; }

 private:
  struct Listed {
    TableEntry entry;
    std::string source;
  };

  [[nodiscard]] std::optional<RankedRoute> best_estimate(const Problem& problem) const;
  [[nodiscard]] const char* why_heuristic(const Problem& problem, const std::optional<RankedRoute>& own) const;

  Card card_;
  Operands operands_;
  std::optional<Summation> fixed_summation_;
  std::vector<Listed> listed_;
  std::set<std::pair<std::int64_t, std::int64_t>> edges_;  // rows, and an M after which an entry begins or ends
};

}  // namespace thinmm::dispatch
