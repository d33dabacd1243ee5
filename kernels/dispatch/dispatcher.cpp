#include "dispatch/dispatcher.hpp"

#include <algorithm>
#include <bit>

#include "dispatch/route_name.hpp"
#include "dispatch/summation.hpp"
#include "plan/error.hpp"

namespace thinmm::dispatch {
namespace {

// Above this the arithmetic outweighs the weights' bytes, and cuBLASLt is hard to beat without measuring.
constexpr std::int64_t kMaxDecodeTokens = 256;

// Up to this, our kernels run at DRAM's rate.
constexpr std::int64_t kMaxStreamingTokens = 32;

// The cost model sees M rounded up, in steps that grow with it, so that few distinct routes are worked out.
std::int64_t size_class(std::int64_t m) {
  const auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(m)) / 32);
  return std::min(round_up(m, std::max<std::int64_t>(step, 8)), kMaxLaunchTokens);
}

Problem sized(const Problem& problem) { return {size_class(problem.m), problem.first_row, problem.rows}; }

}  // namespace

Dispatcher::Dispatcher(Card card, const Operands& operands, std::span<const Table* const> tables)
    : card_(std::move(card)), operands_(operands) {
  if (operands.batch_invariant) fixed_summation_ = best_single_summation(card_, operands);
  for (const Table* table : tables) {
    if (!table->is_for(card_)) continue;
    for (const TableEntry& entry : table->entries) {
      // Its tail was timed in the fastest order of summation, which says nothing about its time in this plan's.
      if (fixed_summation_ && entry.route.tail > 0) continue;
      if (entry.k == operands.k && entry.type == operands.type && entry.rows <= operands.n && permits(entry.route)) {
        listed_.push_back({entry, table->source});
        edges_.insert({{entry.rows, entry.least_m - 1}, {entry.rows, entry.most_m}});
      }
    }
  }
}

Dispatcher Dispatcher::on_part(Card part) const {
  Dispatcher dispatcher = *this;
  dispatcher.card_ = std::move(part);
  dispatcher.listed_.clear();
  dispatcher.edges_.clear();
  return dispatcher;
}

bool Dispatcher::permits(const Route& route) const {
  if (!kind_of(route).can_read(card_, operands_)) return false;
  return !fixed_summation_ || kind_of(route).summation(route, operands_) == fixed_summation_;
}

Choice Dispatcher::choice_of(const Route& route, const Problem& problem, std::string reason) const {
  Choice choice{route, std::move(reason)};
  if (const auto planned = plan_tail(route, {card_, operands_, sized(problem)})) {
    choice.tail = planned->tail;
    choice.reason += join("; the tail runs ", planned->tail.is_beside ? "beside" : "after", " it, as ",
                          name_of(planned->tail.route));
  }
  return choice;
}

std::vector<RankedRoute> Dispatcher::rank(const Problem& problem) const {
  return rank_routes({card_, operands_, problem}, fixed_summation_);
}

std::optional<RankedRoute> Dispatcher::best_estimate(const Problem& problem) const {
  const std::vector<RankedRoute> ranked = rank(sized(problem));
  return ranked.empty() ? std::nullopt : std::optional(ranked.front());
}

// Null where our own kernels are the better guess. For FP32 weights cuBLASLt needs two products.
const char* Dispatcher::why_heuristic(const Problem& problem, const std::optional<RankedRoute>& own) const {
  if (!permits(kHeuristicRoute)) return nullptr;
  if (!own) return "cuBLASLt's heuristic, as the Hopper kernels do not run here";
  if (operands_.type == format::Type::kF32 || problem.m <= kMaxStreamingTokens) return nullptr;
  if (problem.m > kMaxDecodeTokens) return "cuBLASLt's heuristic, as no table lists this size above 256 tokens";
  if (own->estimate_ns < estimate(kHeuristicRoute, {card_, operands_, problem})->ns) return nullptr;
  return "cuBLASLt's heuristic, as no table lists this size and the cost model expects it to be faster";
}

Problem Dispatcher::key_of(const Problem& problem) const {
  std::int64_t m = size_class(problem.m);
  const auto edge = edges_.lower_bound({problem.rows, problem.m});
  if (edge != edges_.end() && edge->first == problem.rows) m = std::min(m, edge->second);
  return {m, problem.first_row % format::kTileRows, problem.rows};
}

std::vector<Choice> Dispatcher::choose(const Problem& problem) const {
  std::vector<Choice> choices;
  for (const auto& [entry, source] : listed_) {
    if (entry.rows != problem.rows || problem.m < entry.least_m || problem.m > entry.most_m) continue;
    if (!estimate(entry.route, {card_, operands_, problem})) continue;
    choices.push_back(
        choice_of(entry.route, problem, join("tuned for M = ", entry.least_m, " to ", entry.most_m, " in ", source)));
    if (entry.route.kernel() != Kernel::kCublasLt) return choices;
  }
  const std::optional<RankedRoute> estimated = best_estimate(problem);
  if (const char* why = why_heuristic(problem, estimated)) choices.push_back({kHeuristicRoute, why});
  if (!estimated) {
    choices.push_back({kGeneralRoute, "no tensor core route takes these operands on this card"});
  } else {
    const char* why = fixed_summation_ ? "the cost model's best among routes with this plan's one order of summation"
                                       : "the cost model's best, as no table has a usable route for this size";
    choices.push_back(choice_of(estimated->route, problem, why));
  }
  return choices;
}

std::vector<Route> Dispatcher::compiled_routes() const {
  std::vector<Route> routes;
  for (const Kind* kind : kinds()) {
    for (Route route : kind->compiled()) {
      if (fixed_summation_ && route.config.sets > 1) route.config.split = fixed_summation_->split;
      if (permits(route) && estimate(route, {card_, operands_, {.m = 1, .rows = operands_.n}})) routes.push_back(route);
    }
  }
  return routes;
}

std::vector<Route> Dispatcher::cublaslt_routes() const {
  std::vector<Route> routes;
  if (permits(kHeuristicRoute)) routes.push_back(kHeuristicRoute);
  for (const auto& [entry, source] : listed_) {
    if (entry.route.kernel() == Kernel::kCublasLt) routes.push_back(entry.route);
  }
  return routes;
}

}  // namespace thinmm::dispatch
