#include "reference/data.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "reference/random.hpp"
#include "reference/safetensors.hpp"
#include "support/input_error.hpp"
#include "support/parallel.hpp"

namespace thinmm::reference {
namespace {

using Row = std::span<float>;

// Keeps the generators of different things apart.
enum Purpose : std::uint8_t { kForWeights, kForX, kForBias, kForOutliers, kForPatches };

constexpr std::int64_t kProbeSlot = 3;  // in every eight rows

float& anywhere(Row row, Random& random) { return row[random.next() % row.size()]; }

float non_finite(std::int64_t which) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (which % 3 == 0) return std::numeric_limits<float>::quiet_NaN();
  return which % 3 == 1 ? kInfinity : -kInfinity;
}

void fill_normal(Row row, float deviation, Random& random) {
  for (float& value : row) value = random.normal() * deviation;
}

void fill_student(Row row, float deviation, Random& random) {
  for (float& value : row) value = random.student() * deviation;
}

void fill_integers(Row row, std::int64_t largest, Random& random) {
  for (float& value : row) value = static_cast<float>(random.between(-largest, largest));
}

void fill_wide(Row row, int least_exponent, int greatest_exponent, Random& random) {
  for (float& value : row) {
    const auto exponent = static_cast<int>(random.between(least_exponent, greatest_exponent));
    value = std::ldexp(random.normal(), exponent);
  }
}

// Eight nearly dead weights side by side overflow any short list of exceptions that a compressed format keeps.
void fill_pruned(Row row, std::int64_t index, float deviation, Random& random) {
  fill_normal(row, deviation, random);
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (index % 16 == 1 && i >= 3 && i < 11) {
      row[i] *= 0x1p-20F;
    } else if (index % 19 == 7 || i % 61 == 29 || random.one_in(2)) {
      row[i] *= 0.0F;
    }
  }
  if (index % 16 == 9) anywhere(row, random) = random.sign() * deviation * 0x1p18F;
}

// The row is zero at first.
void fill_blocks(Row row, std::size_t block, float deviation, Random& random) {
  for (std::size_t first = 0; first < row.size(); first += block) {
    if (random.one_in(2)) fill_normal(row.subspan(first, std::min(block, row.size() - first)), deviation, random);
  }
}

// FP32 weights stop short of the subnormals, where two BF16 terms could not keep 16 bits.
float tiny_deviation(Dtype dtype, std::int64_t index) {
  if (dtype == Dtype::kF32) return 0x1p-90F;
  if (index % 4 == 3) return 0x1p-128F;
  return index % 4 == 2 ? 0x1p-120F : 0x1p-100F;
}

// The small term sits beside one large term, so that a split of K seldom parts them, and far from the other.
void fill_cancellation(Row row, std::int64_t index, Random& random) {
  const std::size_t first = index == 0 ? 0 : random.next() % row.size();
  const std::size_t last = index == 0 ? row.size() - 1 : (first + (row.size() / 2)) % row.size();
  const float large = std::ldexp(256.0F, static_cast<int>(index % 4) * 3);
  row[(first + 1) % row.size()] = 1;
  row[first] = large;
  row[last] = -large;
}

void scale_outlier_columns(Row row, std::uint64_t seed) {
  Random random{kForOutliers, seed};
  const std::size_t stride = std::min<std::size_t>(row.size(), 100);
  for (std::size_t start = 0; start + stride <= row.size(); start += stride) {
    anywhere(row.subspan(start, stride), random) *= 30;
  }
}

// A kernel that scales by the largest entry of a row, or of a block of it, must not divide by zero.
void fill_pruned_x(Row row, std::int64_t index, Random& random) {
  fill_pruned(row, index, 1, random);
  const std::int64_t slot = index % 16;
  if (slot == 4) std::ranges::fill(row.first(row.size() / 2), 0.0F);
  if (slot == 5) std::ranges::fill(row.last(row.size() / 2), 0.0F);
  if (slot >= 13) std::ranges::fill(row, slot == 14 ? -0.0F : 0.0F);
}

enum class RowKind : std::uint8_t { kSwiGlu, kRelu, kMassive, kOffset, kNegative, kConstant, kSmall, kRepeated };

RowKind row_kind_of(std::int64_t index) { return static_cast<RowKind>(index % 8); }

void fill_activations(Row row, RowKind kind, Random& random) {
  fill_normal(row, kind == RowKind::kSmall ? 0x1p-12F : 1, random);
  for (float& value : row) {
    if (kind == RowKind::kSwiGlu) value *= random.normal() / (1 + std::exp(-value));
    if (kind == RowKind::kRelu) value = std::max(value, 0.0F);
    if (kind == RowKind::kOffset) value += 8;
    if (kind == RowKind::kNegative) value = -std::abs(value);
    if (kind == RowKind::kConstant) value = row.front();
  }
  if (kind != RowKind::kMassive) return;
  for (const float size : {0x1p9F, 0x1p15F}) anywhere(row, random) *= size;
}

// The row is zero at first.
void fill_x(XFamily family, std::uint64_t seed, std::int64_t index, Row row) {
  if (family == XFamily::kActivations && row_kind_of(index) == RowKind::kRepeated) --index;
  Random random{kForX, seed, static_cast<std::uint64_t>(family), static_cast<std::uint64_t>(index)};
  switch (family) {
    case XFamily::kOnes:
    case XFamily::kMinusOnes:
      std::ranges::fill(row, family == XFamily::kOnes ? 1.0F : -1.0F);
      break;
    case XFamily::kIntegers:
      fill_integers(row, 4, random);
      break;
    case XFamily::kIdentity:
      row[((seed * kPoolRows) + static_cast<std::uint64_t>(index)) % row.size()] = 1;
      break;
    case XFamily::kCancellation:
      fill_cancellation(row, index, random);
      break;
    case XFamily::kNormal:
    case XFamily::kOutliers:
      if (is_probe_row(family, index)) {
        const auto exponent = static_cast<int>(random.between(3, 7));
        anywhere(row, random) = std::ldexp(random.sign(), exponent);
        break;
      }
      fill_normal(row, 1, random);
      if (family == XFamily::kOutliers) scale_outlier_columns(row, seed);
      break;
    case XFamily::kHeavyTails:
    case XFamily::kSpecked:
      fill_student(row, 1, random);
      // In a shorter row it could be all that a sum has, which is kTiny's job.
      if (family == XFamily::kSpecked && row.size() >= 8) anywhere(row, random) = random.sign() * 0x1p-130F;
      break;
    case XFamily::kWideRange:
      fill_wide(row, -12, 12, random);
      break;
    case XFamily::kNonFinite:
      fill_normal(row, 1, random);
      if (index % 8 == 5) std::ranges::fill(row, non_finite(index / 8));
      if (index % 8 == 6) row.front() = non_finite(index / 8);
      if (index % 8 == 7) row.back() = non_finite((index / 8) + 1);
      break;
    case XFamily::kZeros:
      break;
    case XFamily::kPruned:
      fill_pruned_x(row, index, random);
      break;
    case XFamily::kTiny:
      fill_normal(row, tiny_deviation(Dtype::kBf16, index), random);
      break;
    case XFamily::kActivations:
      fill_activations(row, row_kind_of(index), random);
      break;
  }
}

Matrix generate(std::int64_t rows, std::int64_t cols, Dtype dtype, const std::function<void(std::int64_t, Row)>& fill) {
  Matrix matrix(rows, cols, dtype);
  support::parallel_for(rows, cols * 10, [&](std::int64_t begin, std::int64_t end) {
    std::vector<float> row;
    for (std::int64_t i = begin; i < end; ++i) {
      row.assign(static_cast<std::size_t>(cols), 0.0F);
      fill(i, row);
      for (std::int64_t j = 0; j < cols; ++j) matrix.set(i, j, row[static_cast<std::size_t>(j)]);
    }
  });
  return matrix;
}

// As bytes, because passing through a float could change a NaN.
void plant(const Patch& patch, std::uint64_t seed, Matrix& w) {
  const auto element = static_cast<std::size_t>(size_of(w.dtype()));
  Random random{kForPatches, seed, patch.bits};
  for (std::int64_t i = patch.row; i < std::min(patch.row + patch.rows, w.rows()); ++i) {
    for (std::int64_t j = patch.col; j < std::min(patch.col + patch.cols, w.cols()); ++j) {
      const std::uint64_t bits = (patch.bits ^ (random.next() & patch.random_bits)) >> (32 - (8 * element));
      std::memcpy(w.row(i) + (static_cast<std::size_t>(j) * element), &bits, element);
    }
  }
}

// A damaged checkpoint would make outputs overflow, and the kernel would get the blame.
void refuse_damaged(const Matrix& matrix, const TensorSource& source) {
  constexpr float kLargest = 0x1p32F;
  for (std::int64_t i = 0; i < matrix.rows(); ++i) {
    for (std::int64_t j = 0; j < matrix.cols(); ++j) {
      if (std::abs(matrix.at(i, j)) <= kLargest) continue;
      throw support::InputError(
          source.file, 0,
          fmt::format("tensor {} holds {} at row {}, column {}, and weights must be finite and at most "
                      "2^32; choose other tensors with --tensor",
                      support::in_quotes(source.tensor), matrix.at(i, j), i, j));
    }
  }
}

Matrix read_or_generate(const Weights& weights) {
  if (weights.source && weights.family == WeightFamily::kNormal) {
    Matrix matrix(weights.n, weights.k, weights.dtype);
    read_tensor(*weights.source, {matrix.data(), matrix.bytes()});
    refuse_damaged(matrix, *weights.source);
    return matrix;
  }
  return generate(weights.n, weights.k, weights.dtype,
                  [&](std::int64_t index, Row row) { draw_weight_row(weights, index, row); });
}

}  // namespace

void draw_weight_row(const Weights& weights, std::int64_t index, Row row) {
  Random random{kForWeights, weights.seed, static_cast<std::uint64_t>(weights.n), row.size(),
                static_cast<std::uint64_t>(index)};
  const float deviation = 1 / std::sqrt(static_cast<float>(weights.k));
  switch (weights.family) {
    case WeightFamily::kOnes:
      std::ranges::fill(row, 1.0F);
      break;
    case WeightFamily::kIntegers:
      // Above 256 an FP32 weight needs its second BF16 term.
      fill_integers(row, weights.dtype == Dtype::kBf16 ? 4 : 300, random);
      break;
    case WeightFamily::kNormal:
      fill_normal(row, deviation, random);
      break;
    case WeightFamily::kHeavyTails:
      fill_student(row, deviation, random);
      break;
    case WeightFamily::kPruned:
      fill_pruned(row, index, deviation, random);
      break;
    case WeightFamily::kWideRange:
      fill_wide(row, -24, 8, random);
      if (index % 16 == 9) anywhere(row, random) = random.sign() * 0x1p24F;
      break;
    case WeightFamily::kTiny:
      fill_normal(row, tiny_deviation(weights.dtype, index), random);
      break;
    case WeightFamily::kNonFinite:
      fill_normal(row, deviation, random);
      if (index % 11 == 2) anywhere(row, random) = non_finite(index);
      break;
    case WeightFamily::kZeros:
      break;
    case WeightFamily::kBlockSparse:
      fill_blocks(row, std::size_t{16} << (index % 4), deviation, random);
      break;
  }
}

Matrix make_weights(const Weights& weights) {
  Matrix w = read_or_generate(weights);
  plant_patches(weights, w);
  return w;
}

void plant_patches(const Weights& weights, Matrix& w) {
  for (const Patch& patch : weights.patches) plant(patch, weights.seed, w);
}

Matrix make_pool_x(XFamily family, std::uint64_t seed, std::int64_t k, std::int64_t rows) {
  return generate(rows, k, Dtype::kBf16, [&](std::int64_t index, Row row) { fill_x(family, seed, index, row); });
}

float bias_value(const Weights& weights, std::int64_t row) {
  Random random{kForBias, weights.seed, static_cast<std::uint64_t>(row)};
  if (holds_integers(weights.family)) return static_cast<float>(random.between(-64, 64));
  return random.normal();
}

bool is_probe_row(XFamily family, std::int64_t pool_row) {
  return (family == XFamily::kNormal || family == XFamily::kOutliers) && pool_row % 8 == kProbeSlot;
}

bool holds_integers(WeightFamily family) { return family <= WeightFamily::kIntegers; }

bool holds_integers(XFamily family) { return family <= XFamily::kCancellation; }

}  // namespace thinmm::reference
