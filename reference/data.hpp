// Seeded test data. Each row has a generator of its own, so the values do not depend on the number of threads.
#pragma once

#include <cstdint>
#include <span>

#include "reference/case.hpp"
#include "reference/matrix.hpp"

namespace thinmm::reference {

// W[n, k]. Depends on the shape, type, family, seed, source and patches alone.
Matrix make_weights(const Weights& weights);

// The steps of make_weights, for an operation that lays out its weights itself. The row is zero at first.
void draw_weight_row(const Weights& weights, std::int64_t index, std::span<float> row);
void plant_patches(const Weights& weights, Matrix& w);

// The first rows of a pool of x, in BF16.
Matrix make_pool_x(XFamily family, std::uint64_t seed, std::int64_t k, std::int64_t rows = kPoolRows);

// The bias of one row of W, before rounding and scaling. It is an integer for integer weights.
float bias_value(const Weights& weights, std::int64_t row);

// Zero but for one power of two, so its result is a scaled column of W.
bool is_probe_row(XFamily family, std::int64_t pool_row);

bool holds_integers(WeightFamily family);
bool holds_integers(XFamily family);

}  // namespace thinmm::reference
