#include "reference/case.hpp"

#include <gmock/gmock.h>

#include "support/input_error.hpp"

namespace thinmm::reference {
namespace {

using testing::HasSubstr;

// As the first release wrote it. Later ones must read it.
constexpr std::string_view kVersionOne = R"({
  "format": "thinmm-case", "version": 1, "note": "why it was saved", "level": "challenge", "same_bits": true,
  "plans": [{"n": 96, "k": 384, "dtype": "f32", "family": "pruned", "seed": 18446744073709551615,
             "layout": {"pad": 8}, "compact": true, "route": "#3"}],
  "steps": [{"op": "capture", "stream": 1, "graph": 2,
             "call": {"m": 5, "rows": 7, "bias": true, "family": "outliers", "scale": -3, "y_before": 7.0,
                      "x": {"at_page_end": true}, "y": {"offset": 1}}},
            {"op": "replay", "graph": 2, "repeats": 10}]
})";

std::string error_of(std::string_view text) {
  try {
    parse_case(text, "c.json");
  } catch (const support::InputError& error) {
    return error.what();
  }
  return "no error";
}

std::string error_with(const std::string& from, const std::string& to) {
  std::string text(kVersionOne);
  return error_of(text.replace(text.find(from), from.size(), to));
}

TEST(CaseFile, VersionOneIsRead) {
  const Case test = parse_case(kVersionOne);
  EXPECT_EQ(test.plans.at(0).seed, UINT64_MAX);
  EXPECT_EQ(describe(test),
            "W 96x384:f32 pruned ldw=392 compact route '#3': capture graph 2 M=5 rows=7 bias x=outliers scale=2^-3 "
            "x-at-page-end y+1 y_before=7 on stream 1; replay graph 2 10 times [challenge level] [same bits]");
}

TEST(CaseFile, KeepsEveryField) {
  Case test = parse_case(kVersionOne);
  test.memory_traffic = test.fresh_process = true;
  test.plans.push_back({.batch_invariant = true, .y_f32 = true, .layer = "o\n", .source = {{"w.safetensors", "t", 8}}});
  test.steps.push_back({.plan = 1, .call = {.seed = 2, .first_x = 3, .shuffle = 4, .late_x = true}});
  test.steps.push_back({.call = {.m = 0, .first_row = 95}});
  EXPECT_TRUE(parse_case(format_case(test, "not UTF-8: \xff")) == test);
}

TEST(CaseFile, ErrorsNameTheFileAndTheCause) {
  EXPECT_THAT(error_of(""), HasSubstr("c.json:1: the JSON ends too early"));
  EXPECT_THAT(error_of("[1]"), HasSubstr("not a case"));
  EXPECT_THAT(error_with("\"compact\": true", "compact: true"), HasSubstr("c.json:4: not valid JSON at 'compact"));
  EXPECT_THAT(error_with("\"version\": 1", "\"version\": 2"), HasSubstr("has version 2"));
  EXPECT_THAT(error_with("\"bias\"", "\"bais\""), HasSubstr("steps[0].call 'bais'; did you mean 'bias'?"));
  EXPECT_THAT(error_with("outliers", "outlier"), HasSubstr("did you mean 'outliers'?"));
  EXPECT_THAT(error_with("\"m\": 5", "\"m\": 5.5"), HasSubstr("steps[0].call.m must be a whole number"));
  EXPECT_THAT(error_with("\"stream\": 1", "\"stream\": 4294967297"), HasSubstr("steps[0].stream must be within"));
  EXPECT_THAT(error_with("7.0", "1e999"), HasSubstr("too large"));
}

TEST(CaseFile, SizesAreRefusedBeforeAnythingIsAllocated) {
  EXPECT_THAT(error_with("\"n\": 96", "\"n\": 9223372036854775807"), HasSubstr("n is 9223372036854775807"));
  EXPECT_THAT(error_with("\"pad\": 8", "\"pad\": 4294967296"), HasSubstr("the span of W"));
  EXPECT_THAT(error_with("\"rows\": 7", "\"rows\": 97"), HasSubstr("rows is 97; it must be from 0 to 96"));
  EXPECT_THAT(error_with("\"stream\": 1", "\"plan\": 1"), HasSubstr("plan is 1; it must be from 0 to 0"));
}

TEST(Case, LayersOfOneShapeGetDifferentWeights) {
  EXPECT_NE(weights_of({"gate", 8, 8}, 1).seed, weights_of({"up", 8, 8}, 1).seed);
}

}  // namespace
}  // namespace thinmm::reference
