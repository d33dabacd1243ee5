#include "reference/experts/weights.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "reference/data.hpp"
#include "reference/random.hpp"
#include "support/parallel.hpp"

namespace thinmm::reference::experts {
namespace {

constexpr float kSaturatedGate = 32;       // every activation is the identity there, in FP32
constexpr std::int64_t kExactTerms = 256;  // BF16 holds the integers up to this

struct Place {
  std::int64_t expert = 0;
  thinmm_expert_matrix which = THINMM_GATE;
  std::int64_t row = 0;
};

std::int64_t offset_of(const Experts& layer, std::int64_t hidden, std::int64_t expert, thinmm_expert_matrix which) {
  const std::int64_t index = which == THINMM_DOWN ? (2 * layer.count) + expert : (2 * expert) + which;
  return index * layer.inner * hidden;
}

void fill_selector(const Weights& weights, const Place& place, float entry, std::span<float> row) {
  const std::int64_t inner = weights.experts->inner;
  const auto windows = static_cast<std::uint64_t>((inner + weights.k - 1) / weights.k);
  const std::int64_t first = static_cast<std::int64_t>(weights.seed % windows) * weights.k;
  if (place.which == THINMM_DOWN) {
    row[first + (place.row % std::min(inner - first, weights.k))] = entry;
  } else if (place.row >= first && place.row < first + weights.k) {
    row[place.row - first] = entry;
  }
}

void fill_sums_probe(const Place& place, Random& random, std::span<float> row) {
  const std::int64_t stride = place.which == THINMM_DOWN ? (std::ssize(row) + kExactTerms - 1) / kExactTerms : 1;
  for (std::int64_t i = place.row % stride; i < std::ssize(row); i += stride) {
    row[i] = place.which == THINMM_GATE ? kSaturatedGate : static_cast<float>(random.between(-1, 1));
  }
}

// Returns whether the probe sets this row, which is zero at first.
bool fill_probe(const Weights& weights, const Place& place, std::span<float> row) {
  Random random{weights.seed, static_cast<std::uint64_t>(place.expert), place.which,
                static_cast<std::uint64_t>(place.row)};
  const Probe probe = weights.experts->probe;
  if (probe == Probe::kSums) {
    fill_sums_probe(place, random, row);
  } else if (probe != Probe::kNone && (place.which == THINMM_DOWN) != (probe == Probe::kDown)) {
    fill_selector(weights, place, random.sign(), row);
  } else if ((probe == Probe::kGate && place.which == THINMM_UP) ||
             (probe == Probe::kUp && place.which == THINMM_GATE)) {
    std::ranges::fill(row, 1.0F);
  } else {
    return false;
  }
  return true;
}

// Each matrix is drawn as a projection's would be.
void fill_matrix(const Weights& weights, std::int64_t expert, thinmm_expert_matrix which, Matrix& values) {
  const Bf16View view = matrix_of(*weights.experts, values, expert, which);
  const bool stays_finite = weights.family == WeightFamily::kNonFinite && expert % 2 == 0;
  const Weights recipe{.n = view.rows,
                       .k = view.cols,
                       .family = stays_finite ? WeightFamily::kNormal : weights.family,
                       .seed = Random{weights.seed, static_cast<std::uint64_t>(expert), which}.next()};
  std::uint16_t* const bits =
      reinterpret_cast<std::uint16_t*>(values.data()) + offset_of(*weights.experts, weights.k, expert, which);
  std::vector<float> row(static_cast<std::size_t>(view.cols));
  for (std::int64_t i = 0; i < view.rows; ++i) {
    std::ranges::fill(row, 0.0F);
    if (!fill_probe(weights, {expert, which, i}, row)) draw_weight_row(recipe, i, row);
    std::ranges::transform(row, bits + (i * view.cols), to_bf16);
  }
}

}  // namespace

Matrix make_expert_weights(const Weights& weights) {
  const Experts& layer = *weights.experts;
  Matrix values(weights.stored_rows(), weights.k, Dtype::kBf16);
  support::parallel_for(3 * layer.count, 10 * layer.inner * weights.k, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i)
      fill_matrix(weights, i / 3, static_cast<thinmm_expert_matrix>(i % 3), values);
  });
  plant_patches(weights, values);
  return values;
}

Bf16View matrix_of(const Experts& layer, const Matrix& values, std::int64_t expert, thinmm_expert_matrix which) {
  const std::int64_t hidden = values.cols();
  const auto* const data =
      reinterpret_cast<const std::uint16_t*>(values.data()) + offset_of(layer, hidden, expert, which);
  return which == THINMM_DOWN ? Bf16View{data, hidden, layer.inner} : Bf16View{data, layer.inner, hidden};
}

}  // namespace thinmm::reference::experts
