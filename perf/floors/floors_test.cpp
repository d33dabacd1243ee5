#include "perf/floors/floors.hpp"

#include <gmock/gmock.h>

#include "support/files.hpp"
#include "support/input_error.hpp"
#include "support/testing/scratch.hpp"

namespace thinmm::perf {
namespace {

using ::testing::HasSubstr;

std::vector<FloorsEntry> parse(const std::string& text) {
  return parse_floors(text, "floors.toml", reference::load_workload("muse"));
}

// Later releases must read this as it stands.
constexpr const char* kFloorsVersion1 = R"(version = 1
[[floors]]
score = 1.1
sweep = 0.95
[[floors]]
card = "NVIDIA H200"
workload = "muse"
baseline = "stock"
score = 1.4
loads = { 1 = 1.3, 256 = 1 }
[floors.shapes]
pooler = { 8 = 1.25 }
[[floors]]
mode = "step"
score = 1.2
[[floors]]
workload = "another"
shapes = { up = { 1 = 9 } }
)";

TEST(Floors, LaterEntriesForTheSameRunOverrideEarlierOnes) {
  const Floors floors = select_floors(parse(kFloorsVersion1), {"nvidia h200", "stock", Mode::kCold});
  EXPECT_EQ(floors.score, 1.4);
  EXPECT_EQ(floors.sweep, 0.95);
  EXPECT_EQ(floors.of_load(256), 1);
  EXPECT_EQ(floors.of_shape("pooler", 8), 1.25);
  EXPECT_EQ(floors.of_shape("pooler", 1), std::nullopt);
  EXPECT_EQ(floors.of_shape("up", 1), std::nullopt);
}

TEST(Floors, ApplyOnlyToTheirCardBaselineAndMode) {
  const auto entries = parse(kFloorsVersion1);
  EXPECT_EQ(select_floors(entries, {"NVIDIA H200 NVL", "stock", Mode::kCold}).score, 1.1);
  EXPECT_EQ(select_floors(entries, {"NVIDIA H200", "tuned", Mode::kCold}).score, 1.1);
  EXPECT_EQ(select_floors(entries, {"NVIDIA H200", "stock", Mode::kStep}).score, 1.2);
  EXPECT_TRUE(select_floors(entries, {"NVIDIA H200", "stock", Mode::kWarm}).empty());
}

TEST(Floors, ReadAFileSavedOnWindows) {
  const test::Scratch scratch;
  const std::string path = scratch.write("f.toml", "\xEF\xBB\xBF[[floors]]\r\nmode = \"Cold\"\r\nscore = 1.25\r\n");
  EXPECT_EQ(parse(support::read_text_file(path)).at(0).floors.score, 1.25);
}

TEST(Floors, MistakesNameTheirLineAndCause) {
  const auto refuses = [](const std::string& text, const ::testing::Matcher<std::string>& message) {
    EXPECT_THAT([&] { parse(text); }, ::testing::ThrowsMessage<support::InputError>(message)) << text;
  };
  refuses("[[floors]]\nscor = 1", ::testing::AllOf(HasSubstr("floors.toml:2"), HasSubstr("'score'")));
  refuses("[[floors]]\n[floors.shapes]\npoler = { 1 = 1 }",
          ::testing::AllOf(HasSubstr("floors.toml:3"), HasSubstr("'pooler'")));
  refuses("[[floors]]\nloads = { M8 = 1 }", HasSubstr("not a number of tokens"));
  refuses("[[floors]]\nscore = nan", HasSubstr("floors.toml:2"));
  refuses("[[floors]]\nscore = -1", HasSubstr("floors.toml:2"));
  refuses("[[floors]]\ncard = \"H200\"", HasSubstr("sets no floor"));
  refuses("version = 2\n[[floors]]\nscore = 1", HasSubstr("version"));
  refuses("", HasSubstr("no [[floors]]"));
}

TEST(Floors, OursCoverOnlyTheCardAndWorkloadTheyWereSetFor) {
  reference::Workload muse = reference::load_workload("muse");
  for (const auto& [card, score] : {std::pair{"NVIDIA H200", 1.5}, {"NVIDIA H100 80GB HBM3", 1.44}}) {
    const auto floors_of = [&](const reference::Workload& workload, Mode mode = Mode::kCold) {
      return select_floors(builtin_floors(workload), {card, "stock", mode});
    };
    EXPECT_GE(floors_of(muse).score, score);
    EXPECT_GT(floors_of(muse, Mode::kStep).score, score);
    EXPECT_GE(floors_of(muse).sweep, 0.95);
    for (const char* model : {"llama-3-8b", "qwen3-32b-tp2"}) {
      EXPECT_GE(floors_of(reference::load_workload(model)).large_matrices, 1.3);
    }
  }
  EXPECT_EQ(select_floors(builtin_floors(muse), {"Another card", "stock", Mode::kCold}).score, std::nullopt);
  muse.loads = {256};
  EXPECT_EQ(select_floors(builtin_floors(muse), {"NVIDIA H200", "stock", Mode::kCold}).score, std::nullopt);
  muse.layers[0].n = 8;
  EXPECT_TRUE(builtin_floors(muse).empty());
}

TEST(Floors, OursForOnePlanDoNotJudgeAnother) {
  const auto floors_of = [](const char* plan) {
    return select_floors(builtin_floors(reference::load_workload("llama-3-8b")),
                         {"NVIDIA H200", "stock", Mode::kCold, plan});
  };
  EXPECT_GE(floors_of("compact").of_load(8192), 0.95);
  EXPECT_EQ(floors_of("compact").large_matrices, std::nullopt);
  EXPECT_GE(floors_of("batch-invariant").of_load(1024), 0.85);
  EXPECT_EQ(floors_of("default").of_load(1024), std::nullopt);
}

TEST(Floors, OursAreForNormalWeightsUnlessTheySayOtherwiseAndAUsersForAny) {
  const RunConditions heavy_tails{.card = "NVIDIA H200", .plan = "compact", .distribution = "student-t"};
  const Floors ours = select_floors(builtin_floors(reference::load_workload("llama-3-8b")), heavy_tails);
  EXPECT_GE(ours.of_load(128), 0.95 * 1.10);
  EXPECT_EQ(ours.of_load(8192), std::nullopt);
  EXPECT_FALSE(select_floors(parse(kFloorsVersion1), heavy_tails).empty());
}

TEST(Floors, DerivedOnesLieBelowTheIntervalsAndCanBeReadBack) {
  const std::string layer = R"(a "b" \ = 'c'.d)";
  const Figure figure{.layer = layer, .m = 8, .speedup = {2.1, 2, 2.2}};
  const Result result{.workload = "w",
                      .baseline = "stock",
                      .environment = {.card = "Card"},
                      .shapes = {{.figure = figure}},
                      .loads = {figure},
                      .score = figure};
  const auto entries =
      parse_floors(derive_floors(result, 0.125), "derived", {.name = "w", .layers = {{.name = layer}}});
  const Floors floors = select_floors(entries, {"Card", "stock", Mode::kCold});
  EXPECT_EQ(floors.score, 1.75);
  EXPECT_EQ(floors.of_load(8), 1.625);
  EXPECT_EQ(floors.of_shape(layer, 8), 1.25);
  EXPECT_THROW(derive_floors({}, 0.1), support::InputError);
}

}  // namespace
}  // namespace thinmm::perf
