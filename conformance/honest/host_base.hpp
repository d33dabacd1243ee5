// The honest parts of a test candidate for the host. host_base.cpp has its thinmm.h functions.
#pragma once

#include "conformance/honest/product.hpp"

constexpr size_t kHostWorkspaceBytes = 4096;

// Stores sum(row, col) in every element of y.
template <typename Sum>
thinmm_status store_each(const Product& p, const Sum& sum) {
  for (int64_t row = 0; row < p.call.m; ++row) {
    for (int64_t col = 0; col < p.call.rows; ++col) p.store(row, col, sum(row, col));
  }
  return THINMM_OK;
}

// With each term computed as term(x, w).
template <typename Term>
thinmm_status sum_terms(const Product& p, const Term& term) {
  return store_each(p, [&](int64_t row, int64_t col) {
    float sum = 0;
    for (int64_t i = 0; i < p.weights.k; ++i) sum += term(p.x(row, i), p.w(col, i));
    return sum;
  });
}

thinmm_status multiply(const Product& p);
