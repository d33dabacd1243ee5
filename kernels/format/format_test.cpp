#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <random>
#include <set>
#include <vector>

#include "format/host_packer.hpp"

namespace thinmm::format {
namespace {

constexpr std::uint16_t kOne = 0x3f80;

// What the kernels do with a code: a floating-point multiplication, here in FP64.
std::uint32_t multiplied(std::uint32_t code, int base) {
  return bits_of(static_cast<float>(std::ldexp(static_cast<double>(to_float(code)), base))) >> 16;
}

TEST(Code, IsGivenExactlyToTheValuesThatSomeCodeMultipliesTo) {
  for (const int base : {0, 1, 3, 7, 8, 107, kMaxBase}) {
    std::set<std::uint32_t> reachable;
    for (std::uint32_t bits = 0; bits < 4096; ++bits) {
      const std::uint32_t code = (bits & 0x800) << 4 | (bits & 0x7ff);
      ASSERT_EQ(decode(code, base), multiplied(code, base)) << "code " << code << ", base " << base;
      reachable.insert(multiplied(code, base));
    }
    for (std::uint32_t bits = 0; bits < 0x10000; ++bits) {
      const std::uint32_t code = encode(bits, base);
      ASSERT_EQ(code != kNoCode, reachable.contains(bits)) << "bits " << bits << ", base " << base;
      ASSERT_TRUE(code == kNoCode || multiplied(code, base) == bits) << "bits " << bits << ", base " << base;
    }
  }
}

TEST(Code, LinksReachEverySpillGroup) {
  for (const std::uint32_t group : {0U, 1U, 0x7fffU, 0x8000U, 0x1fffffffU}) {
    EXPECT_TRUE(is_link(make_link(group)));
    EXPECT_EQ(link_group(make_link(group)), group);
  }
  EXPECT_FALSE(is_link(make_escape(0xffff, kTileRows - 1, kTileColumns - 1)));
}

TEST(Terms, KeepSixteenBitsAndStayFinite) {
  std::mt19937 random(1);
  std::vector<float> values{FLT_MAX, -FLT_MAX, 1, 1.00390625F, 1e-30F};
  for (int i = 0; i < 10000; ++i) values.push_back(std::normal_distribution<float>()(random));
  for (const float value : values) {
    const float sum = to_float(high_term(value)) + to_float(low_term(value));
    ASSERT_LE(std::abs(static_cast<double>(sum) - value), std::ldexp(std::abs(value), -16)) << value;
  }
}

struct RoundTrip {
  Census census;
  std::vector<std::uint16_t> unpacked;
};

RoundTrip round_trip(const std::vector<std::uint16_t>& weights, std::int64_t n, std::int64_t k) {
  const Matrix matrix{weights.data(), n, k, k};
  Layout layout = Layout::of(n, k);
  std::vector<std::uint32_t> scales(layout.row_tiles * kTileRows);
  HostPacker packer;
  RoundTrip result{packer.survey(matrix, scales.data(), nullptr), std::vector<std::uint16_t>(weights.size())};
  layout.spill_groups = static_cast<std::int64_t>(result.census.spill_groups);
  std::vector<Words> memory(layout.bytes() / sizeof(Words), Words{{~0U, ~0U, ~0U, ~0U}});
  EXPECT_TRUE(packer.pack(matrix, scales.data(), layout.view(memory.data()), layout.spill_groups, nullptr));
  packer.unpack(layout.view(memory.data()), n, k, result.unpacked.data(), k);
  return result;
}

TEST(Packing, KeepsEveryBitPatternInAMatrixWithTails) {
  constexpr std::int64_t kRows = 259;
  constexpr std::int64_t kColumns = 255;
  std::vector<std::uint16_t> weights(kRows * kColumns);
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = i * 40503;  // odd, so it visits all 65536
  const RoundTrip result = round_trip(weights, kRows, kColumns);
  EXPECT_EQ(result.unpacked, weights);
  EXPECT_GT(result.census.spilled, weights.size() / 2);
}

TEST(Packing, KeepsAnyNumberOfEscapesInATile) {
  constexpr std::int64_t kColumns = 3 * kTileColumns;
  for (const std::uint64_t escapes : {0, 1, 3, 4, 5, 6, 7, 8, 11, 12, 1023, 1024}) {
    std::vector<std::uint16_t> weights(kTileRows * kColumns, kOne);
    for (std::uint64_t i = 0; i < escapes; ++i)
      weights[i % kTileRows * kColumns + kTileColumns + i / kTileRows] = 0x0101 + i % 128;
    const RoundTrip result = round_trip(weights, kTileRows, kColumns);
    EXPECT_EQ(result.unpacked, weights) << escapes;
    EXPECT_EQ(result.census.escapes, escapes);
    EXPECT_EQ(result.census.spilled, escapes > 4 ? escapes - 3 : 0);
  }
}

// As when another thread writes the weights between the survey and the packing.
TEST(Packing, StopsAtTheEndOfASpillListThatIsTooShort) {
  std::vector<std::uint16_t> weights(std::size_t{kTileRows} * kTileColumns, kOne);
  const Matrix matrix{weights.data(), kTileRows, kTileColumns, kTileColumns};
  std::vector<std::uint32_t> scales(kTileRows);
  HostPacker packer;
  ASSERT_EQ(packer.survey(matrix, scales.data(), nullptr).spill_groups, 0U);
  std::ranges::fill(weights, 0x0101);
  const Layout layout = Layout::of(kTileRows, kTileColumns);
  std::vector<Words> memory(layout.bytes() / sizeof(Words) + 1);
  EXPECT_FALSE(packer.pack(matrix, scales.data(), layout.view(memory.data()), layout.spill_groups, nullptr));
  EXPECT_THAT(memory.back().word, testing::Each(0U));
}

TEST(Records, NameTheHalvesThatTheyOrLaterOnesLieIn) {
  Records records{{make_escape(1, 7, 63), make_escape(1, 0, 64), make_escape(1, 2, 127), 0}};
  mark_halves(records);
  EXPECT_EQ(records.word[0] & kBothHalves, kBothHalves);
  EXPECT_EQ(records.word[1] & kBothHalves, 2 * kFirstHalfFlag);
  EXPECT_EQ(records.word[3], 0U);
  EXPECT_EQ(std::pair(escape_row(records.word[0]), escape_column(records.word[0])), std::pair(7U, 63U));
}

TEST(Packing, LetsOneHugeWeightEscapeAloneAndZerosNotAtAll) {
  std::vector<std::uint16_t> weights(kTileColumns, kOne);
  weights[3] = 0x7f7f;
  weights[4] = 0;
  weights[5] = kSign;
  const RoundTrip result = round_trip(weights, 1, kTileColumns);
  EXPECT_EQ(result.unpacked, weights);
  EXPECT_EQ(result.census.escapes, 1U);
}

}  // namespace
}  // namespace thinmm::format
