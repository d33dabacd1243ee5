#include "dispatch/ranking.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace thinmm::dispatch {
namespace {

// What two launches side by side take beyond their estimates, as measured on an H200 from 64 to 512 tokens.
constexpr double kBesideNs = 1500;

// Where two launches in turn are estimated to gain less than this, they lose about as often.
constexpr double kInTurnFactor = 1.02;

// Each takes as long to plan as all the routes without a tail.
constexpr std::size_t kMostPlannedTails = 4;

// An estimate leaves out its route's tail.
std::vector<RankedRoute> rank_first_launches(const Setting& setting, const std::optional<Summation>& order,
                                             bool with_tails) {
  std::vector<RankedRoute> ranked;
  for (const Kind* kind : kinds()) {
    for (const Route& route : kind->routes(setting, with_tails)) {
      if (order && kind->summation(route, setting.operands) != order) continue;
      if (const std::optional<Estimate> launch = estimate(route, setting)) ranked.push_back({route, launch->ns});
    }
  }
  std::ranges::stable_sort(ranked, {}, &RankedRoute::estimate_ns);
  return ranked;
}

// Among the kernels for packed weights and any M, so that a route is the same in every plan that has those.
std::optional<RankedRoute> best_tail(const Route& head, const Card& card, Operands operands, const Problem& tail) {
  operands.aligned_plain = false;
  const auto order = operands.batch_invariant ? kind_of(head).summation(head, operands) : std::nullopt;
  for (const RankedRoute& ranked : rank_first_launches({card, operands, tail}, order, false)) {
    if (kind_of(ranked.route).suits_any_m()) return ranked;
  }
  return std::nullopt;
}

// They are scattered, so no cluster fits them.
Card idle_sms(Card card, const Estimate& head) {
  card.sms -= static_cast<int>(head.ctas);
  card.cluster_sms = {0, card.sms};
  return card;
}

}  // namespace

std::optional<PlannedTail> plan_tail(const Route& route, const Setting& setting) {
  const auto& [card, operands, problem] = setting;
  const Problem tail = problem.tail(route.tail);
  const std::optional<Estimate> head = tail.rows == 0 ? std::nullopt : estimate(route, setting);
  if (!head) return std::nullopt;

  const std::optional<RankedRoute> after = best_tail(route, card, operands, tail);
  if (!after) return std::nullopt;
  const PlannedTail in_turn{{after->route}, kInTurnFactor * (head->ns + after->estimate_ns)};
  const auto beside = head->ctas < card.sms ? best_tail(route, idle_sms(card, *head), operands, tail) : std::nullopt;
  if (!beside) return in_turn;

  // The tail starts once the head has, and its bytes come from the same DRAM.
  const double share = static_cast<double>(tail.rows) / static_cast<double>(problem.rows - tail.rows);
  const double together_ns =
      kBesideNs + std::max(head->ns + share * head->dram_ns, CostConstants{}.wide_start_ns + beside->estimate_ns);
  return together_ns < in_turn.estimate_ns ? PlannedTail{{beside->route, true}, together_ns} : in_turn;
}

std::vector<RankedRoute> rank_routes(const Setting& setting, const std::optional<Summation>& order) {
  std::vector<RankedRoute> ranked = rank_first_launches(setting, order, false);
  std::vector<RankedRoute> heads = rank_first_launches(setting, order, true);
  std::ranges::stable_sort(heads, {}, [&](const RankedRoute& head) {
    return head.estimate_ns / static_cast<double>(setting.problem.rows - head.route.tail);
  });
  for (const RankedRoute& head : heads | std::views::take(kMostPlannedTails)) {
    if (const auto planned = plan_tail(head.route, setting)) ranked.push_back({head.route, planned->estimate_ns});
  }
  std::ranges::stable_sort(ranked, {}, &RankedRoute::estimate_ns);
  return ranked;
}

std::vector<Route> variants_of(const Route& route, std::size_t group) {
  const HintGroups groups = kind_of(route).hints();
  if (group >= groups.size()) return {};
  std::vector<Route> variants{route};
  for (const Hint& hint : groups[group]) {
    for (const Route& variant : std::exchange(variants, {})) {
      for (const int value : hint.values) variants.emplace_back(variant).*hint.member = value;
    }
  }
  return variants;
}

}  // namespace thinmm::dispatch
