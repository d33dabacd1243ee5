#include "dispatch/tails.hpp"

#include <algorithm>
#include <ranges>

#include "sm90/configs.hpp"
#include "sm90/cost.hpp"

namespace thinmm::dispatch {
namespace {

// What two launches side by side take beyond their estimates, as measured on an H200 from 64 to 512 tokens.
constexpr double kBesideNs = 1500;

// Where two launches in turn are estimated to gain less than this, they lose about as often.
constexpr double kInTurnFactor = 1.02;

// Each takes as long to plan as all the routes without a tail.
constexpr std::size_t kMostPlannedTails = 4;

// Among the wgmma kernels for packed weights, so that a route is the same in every plan that has those.
Candidate best_tail(const Card& card, Operands operands, const Problem& tail) {
  operands.aligned_plain = false;
  const std::vector<Candidate> ranked = rank_first_launches({card, operands, tail}, &sm90::Kind::routes);
  return *std::ranges::find_if(ranked, [](const Candidate& c) { return sm90::kind_of(c.route.kernel()).suits_any_m; });
}

// They are scattered, so no cluster fits them.
Card idle_sms(Card card, const sm90::Geometry& head) {
  card.sms -= static_cast<int>(head.ctas());
  card.cluster_sms = {0, card.sms};
  return card;
}

}  // namespace

std::optional<PlannedTail> plan_tail(const Route& route, const sm90::Setting& setting) {
  const auto& [card, operands, problem] = setting;
  const Problem tail = problem.tail(route.tail);
  if (tail.rows == 0) return std::nullopt;
  const std::optional<sm90::Geometry> head = sm90::lay_out(route, card, operands, problem);
  if (!head) return std::nullopt;
  const sm90::Setting of_head{card, operands, problem.head(route.tail)};
  const double head_ns = sm90::kind_of(route.kernel()).estimate_ns(route.config, *head, of_head, {});

  const Candidate after = best_tail(card, operands, tail);
  const PlannedTail in_turn{{after.route}, kInTurnFactor * (head_ns + after.estimate_ns)};
  if (head->ctas() >= card.sms) return in_turn;

  // The tail starts once the head has, and its bytes come from the same DRAM.
  const Candidate beside = best_tail(idle_sms(card, *head), operands, tail);
  const double share = static_cast<double>(tail.rows) / static_cast<double>(of_head.problem.rows);
  const double together_ns = kBesideNs + std::max(head_ns + share * sm90::dram_ns(*head, of_head, {}),
                                                  sm90::CostConstants{}.wide_start_ns + beside.estimate_ns);
  return together_ns < in_turn.estimate_ns ? PlannedTail{{beside.route, true}, together_ns} : in_turn;
}

std::vector<Candidate> candidates_with_tails(const sm90::Setting& setting) {
  std::vector<Candidate> heads = rank_first_launches(setting, &sm90::Kind::routes_with_tails);
  std::ranges::stable_sort(heads, {}, [&](const Candidate& head) {
    return head.estimate_ns / static_cast<double>(setting.problem.rows - head.route.tail);
  });
  std::vector<Candidate> candidates;
  for (const Candidate& head : heads | std::views::take(kMostPlannedTails)) {
    if (const auto planned = plan_tail(head.route, setting)) candidates.push_back({head.route, planned->estimate_ns});
  }
  return candidates;
}

std::vector<Route> samples_with_tails() {
  constexpr std::size_t kStep = 7;
  std::vector<Route> routes;
  for (std::size_t i = 0; i < sm90::kConfigs.size(); i += kStep) {
    Route route = sample_route(sm90::kConfigs.at(i));
    route.tail = routes.size() % 2 == 0 ? 64 : 37;
    if (sm90::kind_of(route.kernel()).routes_with_tails != nullptr) routes.push_back(route);
  }
  return routes;
}

}  // namespace thinmm::dispatch
