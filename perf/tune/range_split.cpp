#include "perf/tune/range_split.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "perf/tune/lags.hpp"

namespace thinmm::perf {
namespace {

using Lags = std::vector<double>;  // of each finalist

constexpr Effort kAtEveryM{.copies = 2 * kTuningCopies, .rounds = 1};
// Within what makes a range uneven, so that noise leaves no piece on the edge.
constexpr double kPieceLag = 0.02;

Lags worst_of(Lags lags, const Lags& others) {
  std::ranges::transform(lags, others, lags.begin(), std::ranges::max);
  return lags;
}

bool one_keeps_up(const Lags& lags) { return std::ranges::min(lags) <= kPieceLag; }

// The finalists' lags at every M of a range.
class Survey {
 public:
  Survey(RouteBench& bench, const RankedRange& whole) : bench_(&bench), routes_(names_of(whole.ranking.finalists)) {
    const TokenRange& range = whole.range;
    if (!range.is_prefill()) {
      for (std::int64_t m = range.least; m <= range.most; ++m) lags_[m] = timed_lags(m);
      return;
    }
    const std::vector<std::size_t> launches = bench.launches(std::string(kHeuristic), range.least, range.most);
    for (const TokenRange& quarter : quarters_of(range)) {
      std::map<std::size_t, std::vector<std::int64_t>> by_launch;
      for (std::int64_t m = quarter.least; m <= quarter.most; ++m) by_launch[launches.at(m - range.least)].push_back(m);
      for (const auto& [launch, alike] : by_launch) survey(alike);
    }
  }

  [[nodiscard]] const std::map<std::int64_t, Lags>& lags() const { return lags_; }

  std::vector<TimedRoute> ranked(const TokenRange& piece, const Lags& lags) {
    // At prefill, stock's choice is left only for a gain.
    const auto place = [&](std::size_t i) {
      const bool stays = piece.is_prefill() && routes_[i] == kHeuristic && lags[i] <= kPieceLag;
      return std::pair(!stays, lags[i]);
    };
    std::vector<std::size_t> order(routes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, place);
    std::vector<TimedRoute> finalists;
    finalists.reserve(order.size());
    for (const std::size_t i : order) finalists.push_back({routes_[i], times_at(piece.focus)[i]});
    return finalists;
  }

 private:
  const std::vector<double>& times_at(std::int64_t m) {
    std::vector<double>& times = times_[m];
    if (times.empty()) times = bench_->time_us(routes_, m, kAtEveryM);
    return times;
  }

  // A route that loses at all to stock or to a compact plan is too far behind: those times can be had for certain.
  Lags timed_lags(std::int64_t m) {
    const std::vector<double>& times = times_at(m);
    Lags lags = lags_of(times);
    for (std::size_t i = 0; i < lags.size(); ++i) {
      if (loses_to_stock(routes_, times, i) || loses_to_compact(routes_, times, i)) lags[i] += kPieceLag;
    }
    return lags;
  }

  // Prefill has too many M to time. While the launches stay the same, times only grow with M, so the ends stand for
  // the M between them, if they agree.
  void survey(std::span<const std::int64_t> alike) {
    lags_[alike.front()] = timed_lags(alike.front());
    lags_[alike.back()] = timed_lags(alike.back());
    if (alike.size() <= 2) return;
    const Lags between = worst_of(lags_[alike.front()], lags_[alike.back()]);
    if (one_keeps_up(between)) {
      for (const std::int64_t m : alike.subspan(1, alike.size() - 2)) lags_[m] = between;
      return;
    }
    survey(alike.first((alike.size() / 2) + 1));
    survey(alike.subspan(alike.size() / 2));
  }

  RouteBench* bench_;
  std::vector<std::string> routes_;
  std::map<std::int64_t, std::vector<double>> times_;
  std::map<std::int64_t, Lags> lags_;
};

struct Piece {
  TokenRange range;
  Lags worst;
};

std::vector<Piece> fewest_pieces(const std::map<std::int64_t, Lags>& lags_by_m) {
  std::vector<Piece> pieces;
  for (const auto& [m, lags] : lags_by_m) {
    if (pieces.empty() || !one_keeps_up(worst_of(lags, pieces.back().worst))) pieces.push_back({{.least = m}, lags});
    Piece& last = pieces.back();
    last = {{last.range.least, m, m}, worst_of(lags, last.worst)};
  }
  return pieces;
}

}  // namespace

std::vector<RankedRange> split_if_uneven(RouteBench& bench, const RankedRange& whole) {
  if (!whole.ranking.is_uneven) return {whole};
  Survey survey(bench, whole);
  std::vector<RankedRange> ranked;
  for (const auto& [range, worst] : fewest_pieces(survey.lags())) {
    RankedRange& piece = ranked.emplace_back(RankedRange{.range = range});
    if (whole.range.focus >= range.least && whole.range.focus <= range.most) {
      piece.range.focus = whole.range.focus;
      piece.ranking.screened = whole.ranking.screened;
    }
    piece.ranking.finalists = survey.ranked(piece.range, worst);
  }
  return ranked;
}

}  // namespace thinmm::perf
