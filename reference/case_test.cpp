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

void expect_refused(std::string_view text, const char* cause) {
  EXPECT_THAT([&] { parse_case(text, "c.json"); }, testing::ThrowsMessage<support::InputError>(HasSubstr(cause)));
}

std::string edited(const std::string& from, const std::string& to) {
  std::string text(kVersionOne);
  return text.replace(text.find(from), from.size(), to);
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
  test.steps.push_back({.plan = 1, .call = {.seed = 2, .first_x = 3, .shuffle = 4, .late_x = true, .side_offset = 8}});
  test.steps.push_back({.call = {.m = 0, .first_row = 95}});
  EXPECT_TRUE(parse_case(format_case(test, "not UTF-8: \xff")) == test);
}

TEST(CaseFile, ErrorsNameTheFileAndTheCause) {
  expect_refused("", "c.json:1: the JSON ends too early");
  expect_refused("[1]", "not a case");
  expect_refused(edited("\"compact\": true", "compact: true"), "c.json:4: not valid JSON at 'compact");
  expect_refused(edited("\"version\": 1", "\"version\": 2"), "has version 2");
  expect_refused(edited("\"bias\"", "\"bais\""), "steps[0].call 'bais'; did you mean 'bias'?");
  expect_refused(edited("outliers", "outlier"), "did you mean 'outliers'?");
  expect_refused(edited("\"m\": 5", "\"m\": 5.5"), "steps[0].call.m must be a whole number");
  expect_refused(edited("\"stream\": 1", "\"stream\": 4294967297"), "steps[0].stream must be within");
  expect_refused(edited("7.0", "1e999"), "too large");
}

TEST(CaseFile, SizesAreRefusedBeforeAnythingIsAllocated) {
  expect_refused(edited("\"n\": 96", "\"n\": 9223372036854775807"), "n is 9223372036854775807");
  expect_refused(edited("\"pad\": 8", "\"pad\": 4294967296"), "the span of W");
  expect_refused(edited("\"rows\": 7", "\"rows\": 97"), "rows is 97; it must be from 0 to 96");
  expect_refused(edited("\"stream\": 1", "\"plan\": 1"), "plan is 1; it must be from 0 to 0");
}

TEST(Case, LayersOfOneShapeGetDifferentWeights) {
  EXPECT_NE(weights_of({"gate", 8, 8}, 1).seed, weights_of({"up", 8, 8}, 1).seed);
}

}  // namespace
}  // namespace thinmm::reference
