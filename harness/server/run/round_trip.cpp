#include "harness/server/run/round_trip.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <vector>

#include "harness/server/run/staged_call.hpp"
#include "reference/experts/weights.hpp"

namespace thinmm::harness {
namespace {

using reference::kUnwritten;

// Of the element that holds this 16-bit word of the row.
std::string bits_at(std::span<const std::uint16_t> row, std::size_t word, reference::Dtype dtype) {
  if (dtype == reference::Dtype::kBf16) return fmt::format("0x{:04x}", row[word]);
  return fmt::format("0x{:04x}{:04x}", row[word | 1U], row[word & ~std::size_t{1}]);
}

// One matrix of a plan, and the function that gives it back.
struct Packed {
  std::string name;
  Shape shape;
  reference::Layout layout;
  const void* original = nullptr;
  const char* function = "";
  std::function<thinmm_status(void* out, std::int64_t pitch)> unpack;
};

void check_matrix(Bench& bench, const Packed& matrix, Stream& stream) {
  const reference::Dtype dtype = matrix.shape.dtype;
  const GuardedMatrix out(bench.pool(), matrix.shape, matrix.layout, kUnwritten, stream);
  require_ok(bench.candidate(), matrix.unpack(out.data(), out.pitch()), matrix.function);
  std::vector<std::uint16_t> words(out.whole().bytes() / 2);
  bench.device().copy(words.data(), out.whole().data(), out.whole().bytes(), stream);
  stream.sync();

  const std::int64_t element_words = size_of(dtype) / 2;
  const auto row_words = static_cast<std::size_t>(matrix.shape.cols * element_words);
  std::uint16_t* const first = words.data() + ((out.data() - out.whole().data()) / 2);
  for (std::int64_t row = 0; row < matrix.shape.rows; ++row) {
    const std::span got(first + (row * out.pitch() * element_words), row_words);
    const std::span expected(static_cast<const std::uint16_t*>(matrix.original) + (row * row_words), row_words);
    if (const std::size_t word = std::ranges::mismatch(got, expected).in1 - got.begin(); word < row_words) {
      throw CaseFailure("round-trip",
                        fmt::format("row {}, column {} of {} unpacks to {}, expected {}", row, word / element_words,
                                    matrix.name, bits_at(got, word, dtype), bits_at(expected, word, dtype)));
    }
    std::ranges::fill(got, kUnwritten);
  }
  const auto stray = std::ranges::find_if(words, [](std::uint16_t word) { return word != kUnwritten; });
  if (stray != words.end()) {
    throw CaseFailure(
        "guard", fmt::format("{} wrote outside its output: {}", matrix.function, out.locate(stray - words.begin())));
  }
}

}  // namespace

void check_round_trip(Bench& bench, const Plan& plan, const reference::Weights& weights, Stream& stream) {
  const auto original = bench.data().weights(weights);
  if (!weights.experts) {
    const auto unpack = [&](void* out, std::int64_t pitch) {
      return THINMM_SYMBOL(bench.candidate(), thinmm_unpack)(plan.handle(), out, pitch, stream.handle());
    };
    check_matrix(
        bench, {"W", {weights.n, weights.k, weights.dtype}, weights.layout, original->data(), "thinmm_unpack", unpack},
        stream);
    return;
  }
  constexpr std::array kNames{"gate", "up", "down"};
  for (std::int64_t i = 0; i < 3 * weights.experts->count; ++i) {
    const std::int64_t expert = i / 3;
    const auto which = static_cast<thinmm_expert_matrix>(i % 3);
    const auto unpack = [&](void* out, std::int64_t pitch) {
      return THINMM_SYMBOL(bench.candidate(), thinmm_experts_unpack)(plan.experts_handle(), expert, which, out, pitch,
                                                                     stream.handle());
    };
    const reference::Bf16View view = reference::experts::matrix_of(*weights.experts, *original, expert, which);
    const reference::Layout layout{.pad = expert % 3, .at_page_end = weights.layout.at_page_end};
    check_matrix(bench,
                 {fmt::format("expert {}'s {}", expert, kNames.at(which)),
                  {view.rows, view.cols},
                  layout,
                  view.data,
                  "thinmm_experts_unpack",
                  unpack},
                 stream);
  }
}

}  // namespace thinmm::harness
