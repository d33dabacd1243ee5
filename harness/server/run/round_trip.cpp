#include "harness/server/run/round_trip.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <vector>

#include "harness/server/run/staged_call.hpp"
#include "thinmm/ext.h"

namespace thinmm::harness {
namespace {

using reference::kUnwritten;

// Of the element that holds this 16-bit word of the row.
std::string bits_at(std::span<const std::uint16_t> row, std::size_t word, reference::Dtype dtype) {
  if (dtype == reference::Dtype::kBf16) return fmt::format("0x{:04x}", row[word]);
  return fmt::format("0x{:04x}{:04x}", row[word | 1U], row[word & ~std::size_t{1}]);
}

}  // namespace

void check_round_trip(Bench& bench, const Plan& plan, const reference::Weights& weights, Stream& stream) {
  const GuardedMatrix out(bench.pool(), {weights.n, weights.k, weights.dtype}, weights.layout, kUnwritten, stream);
  const auto unpack = THINMM_SYMBOL(bench.candidate(), thinmm_unpack);
  require_ok(bench.candidate(), unpack(plan.handle(), out.data(), out.pitch(), stream.handle()), "thinmm_unpack");
  std::vector<std::uint16_t> words(out.whole().bytes() / 2);
  bench.device().copy(words.data(), out.whole().data(), out.whole().bytes(), stream);
  stream.sync();

  const auto original = bench.data().weights(weights);
  const std::int64_t element_words = size_of(weights.dtype) / 2;
  const std::size_t row_words = original->row_bytes() / 2;
  std::uint16_t* const first = words.data() + ((out.data() - out.whole().data()) / 2);
  for (std::int64_t row = 0; row < weights.n; ++row) {
    const std::span got(first + (row * out.pitch() * element_words), row_words);
    const std::span expected(reinterpret_cast<const std::uint16_t*>(original->row(row)), row_words);
    if (const std::size_t word = std::ranges::mismatch(got, expected).in1 - got.begin(); word < row_words) {
      throw CaseFailure("round-trip",
                        fmt::format("row {}, column {} of W unpacks to {}, expected {}", row, word / element_words,
                                    bits_at(got, word, weights.dtype), bits_at(expected, word, weights.dtype)));
    }
    std::ranges::fill(got, kUnwritten);
  }
  const auto stray = std::ranges::find_if(words, [](std::uint16_t word) { return word != kUnwritten; });
  if (stray != words.end()) {
    throw CaseFailure("guard", "thinmm_unpack wrote outside its output: " + out.locate(stray - words.begin()));
  }
}

}  // namespace thinmm::harness
