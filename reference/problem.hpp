// One call of an operation: its inputs, and what each element of its output may be.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reference/case.hpp"
#include "reference/matrix.hpp"

namespace thinmm::reference {

// On relative L2 errors.
struct Limits {
  double whole = 0;
  double row = 0;
  double probe = 1e-3;
  std::int64_t averaged_over = 1;  // the fewest elements whose joint error is sure to keep within `whole`
};

// What one row of y should be: the FP64 value of each element, and how far an FP32 sum may be from it.
struct ExpectedRow {
  std::vector<double> values;
  std::vector<double> norms;   // the root of the sum of the squared terms
  std::vector<double> slacks;  // 0 where every order of summation gives the same bits
  double underflow = 0;        // the part of a slack that allows subnormals to be flushed
  std::int64_t terms = 0;      // of each sum, counting the bias and no zero of x
  bool probe = false;
};

struct WrongElement {
  std::int64_t row = 0;
  std::int64_t col = 0;
  float got = 0;
  double value = 0;  // this and the rest are as in ExpectedRow
  double slack = 0;
  double norm = 0;
  std::int64_t terms = 0;
};

struct WrongElements {
  std::vector<WrongElement> sample;  // a fair one
  std::int64_t count = 0;
  std::int64_t rows = 0;  // that hold any
  bool has_single_term = false;
};

// There are `variants` different x for one call, as a sliding window: variant v is rows v to v + m - 1 of x.
struct Problem {
  // Where a row of x comes from. Only a linear operation may scale it.
  struct Origin {
    std::int64_t pool_row = 0;
    int scale = 0;
  };

  Call call;
  std::int64_t variants = 1;
  Matrix x;
  std::vector<Origin> origins;
  // The call's other input, such as a bias or the routing, as one row, or as one for each variant. It may be empty.
  Matrix side;
  const char* side_name = "";
  std::int64_t cols = 0;  // of y
  Dtype y_dtype{};
  Limits limits;

  virtual ~Problem() = default;

  // For a row of x. Reuses the vectors of `expected`.
  virtual void expect(std::int64_t row, ExpectedRow& expected) const = 0;
  // Empty unless the values show one.
  [[nodiscard]] virtual std::string likely_cause(const WrongElements& wrong, std::int64_t variant) const = 0;
};

}  // namespace thinmm::reference
