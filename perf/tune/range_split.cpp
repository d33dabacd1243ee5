#include "perf/tune/range_split.hpp"

#include <algorithm>
#include <numeric>

namespace thinmm::perf {
namespace {

constexpr Effort kAtEveryM{.copies = 2 * kTuningCopies, .rounds = 1};
// Within what makes a range uneven, so that noise leaves no piece on the edge.
constexpr double kPieceLag = 0.02;

// A piece so far, with each finalist's worst lag in it and its latest time.
struct Piece {
  TokenRange range;
  std::vector<double> lags;
  std::vector<double> times;
};

// A route that loses to the heuristic at all is too far behind: stock has that time, and it can be had for certain.
std::vector<double> lags_at_one_m(const std::vector<std::string>& routes, const std::vector<double>& times) {
  std::vector<double> lags = lags_of(times);
  const auto heuristic = static_cast<std::size_t>(std::ranges::find(routes, kHeuristic) - routes.begin());
  if (heuristic == routes.size()) return lags;
  for (std::size_t i = 0; i < lags.size(); ++i) {
    if (lags_of({times[i], times[heuristic]}).front() > 0) lags[i] += kPieceLag;
  }
  return lags;
}

RankedRange rank_piece(const Piece& piece, const std::vector<std::string>& routes) {
  std::vector<std::size_t> order(routes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return piece.lags[i]; });
  RankedRange ranked{.range = piece.range};
  for (const std::size_t i : order) ranked.ranking.finalists.push_back({routes[i], piece.times[i]});
  return ranked;
}

}  // namespace

std::vector<RankedRange> split_if_uneven(RouteBench& bench, const RankedRange& whole) {
  if (!whole.ranking.is_uneven) return {whole};
  const std::vector<std::string> routes = names_of(whole.ranking.finalists);
  std::vector<Piece> pieces;
  for (std::int64_t m = whole.range.least; m <= whole.range.most; ++m) {
    const std::vector<double> times = bench.time_us(routes, m, kAtEveryM);
    const Piece alone{{m, m, m}, lags_at_one_m(routes, times), times};
    Piece longer = alone;
    if (!pieces.empty()) {
      longer.range.least = pieces.back().range.least;
      std::ranges::transform(alone.lags, pieces.back().lags, longer.lags.begin(), std::ranges::max);
    }
    if (pieces.empty() || std::ranges::min(longer.lags) > kPieceLag) {
      pieces.push_back(alone);
    } else {
      pieces.back() = longer;
    }
  }

  std::vector<RankedRange> ranked;
  ranked.reserve(pieces.size());
  for (const Piece& piece : pieces) {
    RankedRange& next = ranked.emplace_back(rank_piece(piece, routes));
    if (whole.range.focus < piece.range.least || whole.range.focus > piece.range.most) continue;
    next.range.focus = whole.range.focus;
    next.ranking.screened = whole.ranking.screened;
  }
  return ranked;
}

}  // namespace thinmm::perf
