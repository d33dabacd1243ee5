#include "conformance/covering_array.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace thinmm::conformance {
namespace {

using Choice = std::pair<std::size_t, std::size_t>;  // a factor and its level
using Meetings = std::set<std::pair<Choice, Choice>>;

Meetings all_meetings(const Levels& counts) {
  std::vector<Choice> choices;
  for (std::size_t factor = 0; factor < counts.size(); ++factor) {
    for (std::size_t level = 0; level < counts[factor]; ++level) choices.emplace_back(factor, level);
  }
  Meetings meetings;
  for (const Choice& one : choices) {
    for (const Choice& other : choices) {
      if (one.first < other.first) meetings.emplace(one, other);
    }
  }
  return meetings;
}

std::pair<Choice, Choice> meeting_in(const Levels& row, std::size_t one, std::size_t other) {
  const auto [first, second] = std::minmax(one, other);
  return {{first, row[first]}, {second, row[second]}};
}

// The allowed level that brings about the most meetings still due, and of those the lowest.
std::size_t best_level(Levels row, std::size_t factor, std::size_t count, const Meetings& due,
                       const std::function<bool(const Levels&)>& allowed) {
  std::size_t best = 0;
  std::size_t most = 0;
  for (row[factor] = 0; row[factor] < count; ++row[factor]) {
    std::size_t gain = 0;
    for (std::size_t other = 0; other < row.size(); ++other) gain += due.count(meeting_in(row, factor, other));
    if (gain <= most || !allowed(row)) continue;
    best = row[factor];
    most = gain;
  }
  return best;
}

}  // namespace

std::vector<Levels> covering_array(const Levels& counts, const std::function<bool(const Levels&)>& allowed) {
  std::vector<Levels> rows;
  for (Meetings due = all_meetings(counts); !due.empty();) {
    const auto [one, other] = due.extract(due.begin()).value();
    Levels row(counts.size());
    row[one.first] = one.second;
    row[other.first] = other.second;
    if (!allowed(row)) continue;
    for (std::size_t factor = 0; factor < row.size(); ++factor) {
      if (factor != one.first && factor != other.first)
        row[factor] = best_level(row, factor, counts[factor], due, allowed);
    }
    for (std::size_t first = 0; first < row.size(); ++first) {
      for (std::size_t second = 0; second < first; ++second) due.erase(meeting_in(row, first, second));
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace thinmm::conformance
