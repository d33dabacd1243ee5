// What happens between two runs of a call: collect y and verify it, verify x, poison y, write the next inputs.
// It happens on the device, in stream order, so that thousands of replays need no sync. The host runs the same code.
#pragma once

#include <cstdint>

#include "support/anywhere.hpp"

namespace thinmm::harness {

inline constexpr std::uint64_t kNone = ~std::uint64_t{0};

// The NaN around and between the rows of an input. It differs from the one in y, which it could else be copied over.
inline constexpr std::uint16_t kAroundInput = 0xffff;

// In device memory.
struct TurnLog {
  std::uint64_t first_wrong = kNone;  // runs with an element outside its interval
  std::uint64_t last_wrong = kNone;
  std::uint64_t wrong_runs = 0;
  std::uint64_t changed_x = kNone;     // some element that a run changed, as row * k + column
  std::uint64_t changed_side = kNone;  // likewise, a word of the other input
};

struct Turn {
  std::int64_t m = 0;
  TurnLog* log = nullptr;
  int delay_microseconds = 0;  // between letting dependent kernels start and doing anything
  bool early = false;          // it may start before the kernel ahead of it has ended, and waits for that itself

  std::uint16_t* side = nullptr;             // the other input, to be written if not null
  const std::uint16_t* next_side = nullptr;  // with these words
  const std::uint16_t* last_side = nullptr;  // what it should hold until then; null to verify nothing
  std::int64_t side_words = 0;

  std::uint16_t* x = nullptr;
  std::int64_t k = 0;
  std::int64_t ldx = 0;
  const std::uint16_t* last_x = nullptr;  // what x should still hold, [m, k]; null before the first run
  const std::uint16_t* next_x = nullptr;  // null after the last run: x is wiped with kAroundInput

  void* y = nullptr;  // null while a candidate that owns its output has not given one
  bool y_is_f32 = false;
  std::int64_t cols = 0;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 1;
  std::uint32_t next_y = 0;  // the FP32 bits to leave in y; BF16 takes their upper half

  std::uint64_t run = 0;       // the one being collected
  void* snapshot = nullptr;    // [m, cols], or null to collect nothing. Keeps the first wrong y, or else the last
  const float* low = nullptr;  // [m, cols], or null to verify nothing
  const float* high = nullptr;
};

THINMM_ANYWHERE inline void turn_x(const Turn& turn, std::int64_t row, std::int64_t col) {
  std::uint16_t& element = turn.x[(row * turn.ldx) + col];
  const std::int64_t index = (row * turn.k) + col;
  if (turn.last_x != nullptr && element != turn.last_x[index]) turn.log->changed_x = static_cast<std::uint64_t>(index);
  element = turn.next_x != nullptr ? turn.next_x[index] : kAroundInput;
}

THINMM_ANYWHERE inline void turn_side(const Turn& turn, std::int64_t word) {
  if (turn.last_side != nullptr && turn.side[word] != turn.last_side[word])
    turn.log->changed_side = static_cast<std::uint64_t>(word);
  turn.side[word] = turn.next_side[word];
}

THINMM_ANYWHERE inline bool in_interval(std::uint32_t bits, float low, float high) {
  float value = 0;
  __builtin_memcpy(&value, &bits, sizeof value);
  const bool must_be_finite = low <= high;  // they are NaN otherwise
  return must_be_finite ? value >= low && value <= high : (bits & 0x7f800000U) == 0x7f800000U;
}

// Returns whether the element was wrong.
template <typename Word>
THINMM_ANYWHERE bool turn_y(const Turn& turn, std::int64_t row, std::int64_t col, bool keep) {
  constexpr unsigned kShift = 32 - (8 * sizeof(Word));
  Word& element = static_cast<Word*>(turn.y)[(row * turn.row_stride) + (col * turn.col_stride)];
  const std::int64_t index = (row * turn.cols) + col;
  bool wrong = false;
  if (turn.snapshot != nullptr) {
    if (keep) static_cast<Word*>(turn.snapshot)[index] = element;
    wrong = turn.low != nullptr && !in_interval(std::uint32_t{element} << kShift, turn.low[index], turn.high[index]);
  }
  element = static_cast<Word>(turn.next_y >> kShift);
  return wrong;
}

// Every step-th column of a row, from `first`. Returns whether an element of y was wrong.
THINMM_ANYWHERE inline bool turn_row(const Turn& turn, std::int64_t row, std::int64_t first, std::int64_t step) {
  for (std::int64_t col = first; col < turn.k; col += step) turn_x(turn, row, col);
  for (std::int64_t i = first; row == 0 && i < turn.side_words; i += step) turn_side(turn, i);
  if (turn.y == nullptr) return false;
  // Other threads may set first_wrong meanwhile, but only to this run.
  const bool keep = turn.log->first_wrong >= turn.run;
  bool wrong = false;
  for (std::int64_t col = first; col < turn.cols; col += step) {
    wrong |= turn.y_is_f32 ? turn_y<std::uint32_t>(turn, row, col, keep) : turn_y<std::uint16_t>(turn, row, col, keep);
  }
  return wrong;
}

// A word's share of Device::checksum.
THINMM_ANYWHERE inline std::uint64_t checksum_term(std::uint16_t word, std::uint64_t index) {
  return word * ((2 * index) + 1);
}

}  // namespace thinmm::harness
