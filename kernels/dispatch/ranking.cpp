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
std::vector<RankedRoute> rank_first_launches(const Setting& setting, bool with_tails) {
  std::vector<RankedRoute> ranked;
  for (const Kind* kind : kinds()) {
    for (const Route& route : kind->routes(setting, with_tails)) {
      if (const std::optional<Estimate> launch = estimate(route, setting)) ranked.push_back({route, launch->ns});
    }
  }
  std::ranges::stable_sort(ranked, {}, &RankedRoute::estimate_ns);
  return ranked;
}

// Among the kernels for packed weights and any M, so that a route is the same in every plan that has those.
RankedRoute best_tail(const Card& card, Operands operands, const Problem& tail) {
  operands.aligned_plain = false;
  const std::vector<RankedRoute> ranked = rank_first_launches({card, operands, tail}, false);
  return *std::ranges::find_if(ranked, [](const RankedRoute& r) { return kind_of(r.route).suits_any_m(); });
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

  const RankedRoute after = best_tail(card, operands, tail);
  const PlannedTail in_turn{{after.route}, kInTurnFactor * (head->ns + after.estimate_ns)};
  if (head->ctas >= card.sms) return in_turn;

  // The tail starts once the head has, and its bytes come from the same DRAM.
  const RankedRoute beside = best_tail(idle_sms(card, *head), operands, tail);
  const double share = static_cast<double>(tail.rows) / static_cast<double>(problem.rows - tail.rows);
  const double together_ns =
      kBesideNs + std::max(head->ns + share * head->dram_ns, CostConstants{}.wide_start_ns + beside.estimate_ns);
  return together_ns < in_turn.estimate_ns ? PlannedTail{{beside.route, true}, together_ns} : in_turn;
}

std::vector<RankedRoute> rank_routes(const Setting& setting) {
  std::vector<RankedRoute> ranked = rank_first_launches(setting, false);
  if (setting.operands.batch_invariant) return ranked;
  std::vector<RankedRoute> heads = rank_first_launches(setting, true);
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
