#include "dispatch/summation.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "dispatch/ranking.hpp"

namespace thinmm::dispatch {
namespace {

// A mix of calls, as in the rollouts of reinforcement learning: a prefill for every few dozen steps of decoding.
struct Calls {
  std::int64_t m;
  double count;
};
constexpr std::array<Calls, 8> kMix{
    {{8, 8}, {32, 8}, {64, 8}, {128, 8}, {256, 4}, {512, 2}, {1024, 1.25}, {4096, 0.6}}};

// Those that some route has at every M without a large cluster.
std::set<Summation> summations_that_fit_anywhere(Card card, const Operands& operands) {
  std::ranges::fill(std::span(card.cluster_sms).subspan(kSplitThatFitsAnywhere + 1), 0);
  std::set<Summation> summations;
  for (const auto& [route, ns] : rank_routes({card, operands, {.m = 1, .rows = operands.n}})) {
    if (const auto summation = kind_of(route).summation(route, operands)) summations.insert(*summation);
  }
  return summations;
}

}  // namespace

Summation best_single_summation(const Card& card, const Operands& operands) {
  const std::set<Summation> candidates = summations_that_fit_anywhere(card, operands);
  if (candidates.empty()) return {};
  std::map<Summation, double> total_ns;
  for (const Summation& order : candidates) {
    for (const auto [m, count] : kMix) {
      total_ns[order] += count * rank_routes({card, operands, {.m = m, .rows = operands.n}}, order).at(0).estimate_ns;
    }
  }
  return std::ranges::min_element(total_ns, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace thinmm::dispatch
