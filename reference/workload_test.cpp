#include "reference/workload.hpp"

#include <gmock/gmock.h>

#include "support/input_error.hpp"
#include "support/testing/scratch.hpp"

namespace thinmm::reference {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

double billions_of_weights(const Workload& workload) {
  std::int64_t weights = 0;
  for (const Layer& layer : workload.layers) {
    weights += (layer.experts ? stored_rows(*layer.experts) : layer.n) * layer.k * layer.count * workload.depth;
  }
  return static_cast<double>(weights) / 1e9;
}

TEST(BuiltinWorkloads, MuseIsTheChallengesProblem) {
  const Workload expected{
      .name = "muse",
      .loads = {1, 8, 16, 32, 128, 256},
      .depth = 62,
      .layers = {{.name = "qkv_gate", .n = 2304, .k = 8192},
                 {.name = "o", .n = 8192, .k = 1024},
                 {.name = "pooler", .n = 4096, .k = 8192},
                 {.name = "unpooler", .n = 8192, .k = 4096, .slice = Slice{.rows = 1024, .up_to_m = 8}},
                 {.name = "router", .n = 256, .k = 8192, .dtype = Dtype::kF32}}};
  EXPECT_EQ(load_workload("muse"), expected);
  EXPECT_EQ(expected.layers[3].rows_at(8), 1024);
  EXPECT_EQ(expected.layers[3].rows_at(9), 8192);
}

TEST(BuiltinWorkloads, AddUpToThePublishedParameterCounts) {
  // With the embedding and the output matrix, each vocabulary x hidden size.
  EXPECT_NEAR(billions_of_weights(load_workload("Llama-3-8B")) + 2 * 128256 * 4096e-9, 8.03, 0.005);
  EXPECT_NEAR(2 * billions_of_weights(load_workload("qwen3-32b-tp2")) + 2 * 151936 * 5120e-9, 32.8, 0.05);
  EXPECT_NEAR(billions_of_weights(load_workload("qwen3-14b")) + 2 * 151936 * 5120e-9, 14.8, 0.05);
  EXPECT_NEAR(billions_of_weights(load_workload("qwen3-30b-a3b")) + 2 * 151936 * 2048e-9, 30.5, 0.05);
}

TEST(BuiltinWorkloads, AMisspeltNameGetsASuggestion) {
  EXPECT_THAT([] { load_workload("llama"); },
              ThrowsMessage<support::InputError>(HasSubstr("did you mean 'llama-3-8b'?")));
}

TEST(WorkloadFile, ReadsTheSameWithBomCrlfAndCapitals) {
  const test::Scratch scratch;
  const Workload expected{
      .name = "mine", .loads = {1, 4}, .layers = {{.name = "a", .n = 8, .k = 16, .dtype = Dtype::kF32, .count = 2}}};
  for (const char* text :
       {"loads = [1, 4]\n[[layer]]\nname = 'a'\nn = 8\nk = 16\ndtype = 'f32'\ncount = 2\n",
        "\xEF\xBB\xBFloads = [4, 1]\r\n[[layer]]\r\nname = 'a'\r\nn = 8\r\nk = 16\r\ndtype = 'F32'\r\ncount = 2",
        "version = 1\nloads = [1, 4]\nlayer = [{name = 'a', n = 8, k = 16, dtype = 'Float32', count = 2}]"}) {
    EXPECT_EQ(load_workload(scratch.write("mine.toml", text)), expected) << text;
  }
}

TEST(WorkloadFile, TakesLayersOfExperts) {
  const test::Scratch scratch;
  const std::string start = "[[layer]]\nname = 'a'\nexperts = 4\ntop_k = 2\nhidden = 16\n";
  const Layer expected{
      .name = "a", .n = 16, .k = 16, .experts = Experts{4, 24, 2, Activation::kGelu}, .routing = Routing::kSkewed};
  EXPECT_THAT(
      load_workload(scratch.write("w.toml", start + "inner = 24\nactivation = 'gelu'\nrouting = 'skewed'")).layers,
      ElementsAre(expected));
  EXPECT_THAT([&] { load_workload(scratch.write("w.toml", start + "inner = 20")); },
              ThrowsMessage<support::InputError>(HasSubstr("the inner size is 20; it must be a multiple of 8")));
}

TEST(WorkloadFile, AMistakeGetsItsFileLineAndCause) {
  const std::string layer = "[[layer]]\nname = 'a'\nn = 8\nk = 16\n";
  std::string too_many;
  for (std::size_t i = 0; i <= kMaxLayers; ++i) too_many += "[[layer]]\n";
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"", ": a workload needs at least one [[layer]]"},
      {"name = 'x'\ndepth = \n", ":2: not valid TOML"},
      {"laods = [1]\n" + layer, ":1: unknown key 'laods'; did you mean 'loads'?"},
      {"[[layers]]\n", ":1: unknown key 'layers'; did you mean 'layer'?"},
      {"[layer]\n", ":1: 'layer' must be written as [[layer]], not a table"},
      {"version = 2\nfuture = 1\n", ":1: version 2 needs a newer thinmm"},
      {"loads = [1,\n0]\n" + layer, ":2: 'loads' must be from 1 to 65536, not 0"},
      {"loads = []\n" + layer, ":1: 'loads' is empty"},
      {"loads = [8, 8]\n" + layer, ":1: 'loads' lists 8 twice"},
      {"\n[[layer]]\nname = 'a'\nn = 8\n", ":2: 'k' is missing"},
      {"[[layer]]\nname = 'a'\nN = 8\n", ":3: unknown key 'N'; did you mean 'n'?"},
      {"[[layer]]\nname = 'a'\nn = '8'\n", ":3: 'n' must be a whole number, not text in quotes"},
      {"[[layer]]\nname = \"a\\u001b\"\n", ":2: 'name' contains a control character"},
      {"[[layer]]\nname = 'a'\nn = 1048576\nk = 1048576\n", ":4: 1048576 x 1048576 is more than the limit"},
      {layer + "dtype = 'f16'\n", ":5: unknown dtype 'f16'; expected one of: bf16, f32"},
      {layer + "slice = { rows = 9, up_to_m = 1 }\n", ":5: 'rows' must be from 1 to 8, not 9"},
      {layer + layer, ":6: a second layer is named 'a'"},
      {too_many, ":1: 'layer' has 1025 entries; the limit is 1024"},
      {"\n" + std::string(300, '.'), ":2: more than 256 dots in one line"},
      {std::string(1U << 20U, '#') + "\n", ": larger than the limit of 1048576 bytes"}};
  const test::Scratch scratch;
  for (const auto& [text, message] : mistakes) {
    const std::string path = scratch.write("bad.toml", text);
    EXPECT_THAT([&] { load_workload(path); }, ThrowsMessage<support::InputError>(HasSubstr(path + message)));
  }
}

TEST(Shapes, BecomeLayersNamedAfterThem) {
  EXPECT_THAT(workload_of_shapes({"96x384", "7X5:F32", "96x384:bf16"}).layers,
              ElementsAre(Layer{.name = "96x384", .n = 96, .k = 384},
                          Layer{.name = "7x5:f32", .n = 7, .k = 5, .dtype = Dtype::kF32}));
}

TEST(Shapes, AnythingElseIsRefused) {
  for (const char* shape :
       {"", "96", "1x2x3", "0x8", "8x-1", "8x", "8x8:f16", "8.5x8", "99999999999999999999x1", "1048576x1048576"}) {
    EXPECT_THROW(workload_of_shapes({shape}), support::InputError) << shape;
  }
}

TEST(TokenCounts, AreListsOfNumbersAndRanges) {
  EXPECT_THAT(parse_token_counts("8, 0,30-32,31"), ElementsAre(0, 8, 30, 31, 32));
  for (const char* list : {"", "1,,2", "1,", "-1", "5-3", "1-2-3", "a", "65537", "1-65536"}) {
    EXPECT_THROW(parse_token_counts(list), support::InputError) << list;
  }
}

}  // namespace
}  // namespace thinmm::reference
