#include "reference/experts/token_pool.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/data.hpp"
#include "reference/experts/problem.hpp"
#include "reference/experts/routing.hpp"
#include "reference/random.hpp"
#include "support/parallel.hpp"

namespace thinmm::reference::experts {
namespace {

constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

// A row for each variant, laid out as ids_offset says. `slots` are those of all the problem's tokens.
Matrix routing_of_variants(const std::vector<Slot>& slots, const Problem& problem, std::int64_t top_k) {
  const std::int64_t count = problem.call.m * top_k;
  Matrix side(count == 0 ? 0 : problem.variants, ids_offset(count) + count, Dtype::kF32);
  for (std::int64_t variant = 0; variant < side.rows(); ++variant) {
    auto* const weights = reinterpret_cast<float*>(side.row(variant));
    auto* const ids = reinterpret_cast<std::int32_t*>(side.row(variant)) + ids_offset(count);
    std::fill(weights + count, weights + ids_offset(count), kNotANumber);
    for (std::int64_t i = 0; i < count; ++i) {
      weights[i] = slots[(variant * top_k) + i].weight;
      ids[i] = slots[(variant * top_k) + i].id;
    }
  }
  return side;
}

Matrix x_of_tokens(const Matrix& pool_x, const Problem& problem) {
  Matrix x(std::ssize(problem.origins), pool_x.cols(), Dtype::kBf16);
  const float factor = std::ldexp(1.0F, problem.call.scale);
  for (std::int64_t i = 0; i < x.rows(); ++i) {
    const std::int64_t token = problem.origins[static_cast<std::size_t>(i)].pool_row;
    const float times = is_padding(problem.call.routing, token) ? kNotANumber : factor;
    for (std::int64_t j = 0; j < x.cols(); ++j) x.set(i, j, pool_x.at(token % kPoolRows, j) * times);
  }
  return x;
}

void add_share(std::vector<Share>& shares, const std::vector<Result>& results, double weight) {
  const auto found = std::ranges::find(shares, &results, &Share::results);
  Share& share = found != shares.end() ? *found : shares.emplace_back(Share{&results});
  share.weight += weight;
  share.magnitude += std::abs(weight);
}

}  // namespace

TokenPool::TokenPool(Weights weights, std::shared_ptr<const Matrix> values, XFamily family, std::uint64_t seed)
    : weights_(std::move(weights)),
      values_(std::move(values)),
      family_(family),
      seed_(seed),
      x_(0, weights_.k, Dtype::kBf16) {}

std::unique_ptr<const Problem> TokenPool::pose(const Call& call, Dtype y_dtype, std::int64_t variants) {
  const Experts& layer = *weights_.experts;
  auto problem = std::make_unique<ExpertsProblem>();
  problem->pool = shared_from_this();
  problem->layer = layer;
  problem->random_signs = weights_.family != WeightFamily::kOnes;
  problem->call = call;
  problem->variants = variants;
  problem->cols = weights_.n;
  problem->y_dtype = y_dtype;
  problem->limits = kLimits;
  for (std::int64_t i = 0; call.m > 0 && i < call.m + variants - 1; ++i) problem->origins.push_back({call.first_x + i});
  if (call.shuffle != 0) Random{call.shuffle}.shuffle(problem->origins);
  // Drawing all rows would cost more than a call of few tokens does.
  if (const std::int64_t rows = std::min(kPoolRows, call.first_x + std::ssize(problem->origins)); rows > x_.rows())
    x_ = make_pool_x(family_, seed_, weights_.k, std::clamp(4 * x_.rows(), rows, kPoolRows));
  problem->x = x_of_tokens(x_, *problem);

  Results& results = results_by_scale_.try_emplace(call.scale, layer.count * kPoolRows).first->second;
  std::vector<std::vector<std::int64_t>> missing(static_cast<std::size_t>(layer.count));
  std::vector<Slot> slots;
  for (const Problem::Origin& origin : problem->origins) {
    const std::int64_t row = origin.pool_row % kPoolRows;
    std::vector<Share>& shares = problem->tokens.emplace_back();
    for (std::int64_t i = 0; i < layer.top_k; ++i) {
      const Slot slot = slots.emplace_back(slot_at(layer, call.routing, seed_, origin.pool_row, row, i));
      if (slot.id < 0 || slot.id >= layer.count) continue;
      std::vector<Result>& result = results[(slot.id * kPoolRows) + row];
      if (result.empty()) missing[slot.id].push_back(row);
      result.resize(static_cast<std::size_t>(weights_.n));
      add_share(shares, result, slot.weight);
    }
  }
  add_results(missing, call.scale, results);
  problem->side = routing_of_variants(slots, *problem, layer.top_k);
  problem->side_name = "the routing";
  return problem;
}

void TokenPool::add_results(const std::vector<std::vector<std::int64_t>>& rows, int scale, Results& results) const {
  const Experts& layer = *weights_.experts;
  const std::int64_t hidden = weights_.k;
  std::vector<std::int64_t> experts;
  std::int64_t all_rows = 0;
  for (std::int64_t expert = 0; expert < layer.count; ++expert) {
    if (!rows[expert].empty()) experts.push_back(expert);
    all_rows += std::ssize(rows[expert]);
  }
  if (experts.empty()) return;
  const std::int64_t cost = (8 + (all_rows / std::ssize(experts))) * (hidden + 64) * layer.inner;
  support::parallel_for(std::ssize(experts), cost, [&](std::int64_t begin, std::int64_t end) {
    for (const std::int64_t expert : std::span(experts).subspan(begin, end - begin)) {
      std::vector<double> x;
      for (const std::int64_t row : rows[expert]) {
        for (std::int64_t j = 0; j < hidden; ++j) x.push_back(std::ldexp(double{x_.at(row, j)}, scale));
      }
      const std::vector<Result> found = run_expert(layer, *values_, expert, x);
      for (std::int64_t i = 0; i < std::ssize(rows[expert]); ++i) {
        std::copy_n(&found[i * hidden], hidden, results[(expert * kPoolRows) + rows[expert][i]].begin());
      }
    }
  });
}

}  // namespace thinmm::reference::experts
