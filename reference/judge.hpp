// Holds an output against the bounds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "reference/error_map.hpp"
#include "reference/problem.hpp"

namespace thinmm::reference {

// Each error as a share of its bound: above 1 fails.
struct Errors {
  double whole = 0;    // relative L2 of the output
  double row = 0;      // of the worst row
  double probe = 0;    // of the worst probe row
  double element = 0;  // the worst element's error beyond the final rounding; 0 at the challenge level

  [[nodiscard]] double worst() const;
};

// Fills y before a call. It is a NaN as BF16 and, twice over, as FP32; no arithmetic produces it.
inline constexpr std::uint16_t kUnwritten = 0x7fa5;

struct Violation {
  std::string bound;    // "finite", "whole", "row", "probe", "exact" or "element"
  std::string message;  // how far off; the worst element with got and expected; the pattern, if there is one
  ErrorMap map;
  std::string cause;  // the likely one; empty unless the values show it
};

struct Judgement {
  Errors errors;
  std::optional<Violation> violation;
};

// y is [m, cols], computed from that variant of the problem's x.
Judgement judge(const Problem& problem, const Matrix& y, Level level, std::int64_t variant = 0);

// The least and greatest value that each element may have, for a device to check by itself: two FP32 matrices with
// a row for each of the problem's x. Both are NaN where the element must not be finite. The challenge level has
// no bound on elements: there an element outside its interval alone breaks its row's bound.
struct Intervals {
  Matrix low;
  Matrix high;
};

Intervals intervals(const Problem& problem, Level level);

}  // namespace thinmm::reference
