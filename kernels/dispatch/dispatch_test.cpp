#include <gmock/gmock.h>

#include <set>

#include "dispatch/dispatcher.hpp"
#include "dispatch/measured_cards.hpp"
#include "dispatch/route_name.hpp"

namespace thinmm::dispatch {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Card hopper(int sms = 132) {
  Card card{.name = "Test", .hopper = true, .sms = sms, .shared_bytes = 232448, .dram_bytes_per_ns = 4800};
  for (int split = 1; split <= kMaxSplit; ++split)
    card.cluster_sms[split] = (split <= 2 ? sms : sms - 12) / split * split;
  return card;
}

Operands bf16(std::int64_t n, std::int64_t k) {
  return {.n = n, .k = k, .packed = true, .aligned_plain = true, .whole = true};
}
Operands compact(std::int64_t n, std::int64_t k) { return {.n = n, .k = k, .packed = true}; }

constexpr std::string_view kHeader = "version=1\ncard=Test\nsms=132\n";

Table table_of(std::string_view entries) { return parse_table(std::string(kHeader).append(entries), "t.table"); }

std::vector<std::string> routes_at(const Dispatcher& dispatcher, std::int64_t m) {
  std::vector<std::string> names;
  for (const Choice& choice : dispatcher.choose(dispatcher.key_of({m, 0, dispatcher.operands().n}))) {
    names.push_back(name_of(choice.route));
  }
  return names;
}

TEST(RouteName, RestoresItsRoute) {
  for (const char* name :
       {"stream:width=8:tiles=3:along=8:pace=95:lead=250:overlap=0",
        "packed:width=128:across=2:split=2:rows=120:evict=1:warm=2", "wide:width=304:across=2:split=3:overlap=2",
        "wide:width=128:across=3:tail=256:pace=95", "general", "cublaslt",
        "cublaslt:id=66:swap=1:tile=20:stages=35:splitk=2:option=1:cluster=3"}) {
    EXPECT_EQ(name_of(parse_route(name)), name);
  }
}

TEST(RouteName, SaysWhatIsWrongWithIt) {
  const auto refusal = [](const char* name, const char* cause) {
    EXPECT_THAT([&] { parse_route(name); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  refusal("steam:width=8", "expected stream, packed, plain, wide, cublaslt, general.");
  refusal("plain:width=64:spilt=2", "Unknown route field \"spilt\"; expected width, across, along, split, pace");
  refusal("plain:width=64:split=9", "from 1 to 8");
  refusal("plain:width", "key=value");
}

TEST(TableFile, ReadsTheSameAsPeopleSaveIt) {
  const Table table = parse_table(
      "\xef\xbb\xbf# mine\r\nversion = 1\r\ncard = NVIDIA H200\r\nsms=132\r\n\r\n"
      "dtype=F32\trows=256  k=8192 m=3-8 route=plain:width=64 # why\r\nm=9 k=1 rows=2 dtype=BF16 route=cublaslt",
      "t.table");
  EXPECT_EQ(table.card, "NVIDIA H200");
  ASSERT_EQ(table.entries.size(), 2U);
  const TableEntry& entry = table.entries[0];
  EXPECT_EQ(std::tuple(entry.type, entry.rows, entry.k, entry.least_m, entry.most_m),
            std::tuple(format::Type::kF32, 256, 8192, 3, 8));
  EXPECT_EQ(name_of(entry.route), "plain:width=64");
  EXPECT_EQ(table.entries[1].most_m, 9);
}

TEST(TableFile, GivesTheLineAndCauseOfAnError) {
  const auto refusal = [](const std::string& text, const char* cause) {
    EXPECT_THAT([&] { parse_table(text, "t.table"); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  const std::string header(kHeader);
  refusal("version=2\n", "t.table:1: The table has version 2");
  refusal("card=Test\n", "t.table:1: A tuning table starts with version");
  refusal("", "needs the lines version, card and sms");
  refusal(header + "dtype=bf16 rws=8 k=8 m=1 route=general",
          "t.table:4: Unknown key \"rws\"; expected dtype, rows, k, m, route.");
  refusal(header + "dtype=bf16 rows=8 m=1 route=general", "t.table:4: The key k is missing");
  refusal(header + "dtype=bf16 rows=8 k=8 m=9-3 route=general", "t.table:4: The value of m is \"3\"");
  refusal(header + "sms=1", "t.table:4: The key sms is given twice");
}

TEST(TableFile, EveryBuiltInRouteFitsItsWholeRange) {
  for (const Table& table : built_in_tables()) {
    EXPECT_THAT(table.passed_over, testing::IsEmpty());
    for (const TableEntry& entry : table.entries) {
      Operands operands = bf16(entry.rows, entry.k);
      operands.type = entry.type;
      for (const std::int64_t m : {entry.least_m, entry.most_m}) {
        EXPECT_TRUE(estimate(entry.route, {measured_card(table.card), operands, {m, 0, entry.rows}}))
            << table.card << ": " << name_of(entry.route) << " at M = " << m;
      }
    }
  }
}

TEST(TableFile, AnEntryWhoseKernelIsGoneGivesWayToTheNextWithAMessage) {
  const Table table = table_of(
      "dtype=bf16 rows=512 k=1024 m=10-20 route=plain:width=48\n"
      "dtype=bf16 rows=512 k=1024 m=10-20 route=plain:width=64:overlap=2\n");
  EXPECT_THAT(table.passed_over,
              testing::ElementsAre(HasSubstr("t.table:4: No kernel is compiled for the route \"plain:width=48\"")));
  EXPECT_THAT(routes_at({hopper(), bf16(512, 1024), std::array{&table}}, 10),
              testing::ElementsAre("plain:width=64:overlap=2"));
}

TEST(Dispatch, TakesTheFirstTableEntryThatThePlanCanUse) {
  const Table table = table_of(
      "dtype=bf16 rows=512 k=1024 m=10-20 route=cublaslt:id=6\n"
      "dtype=bf16 rows=512 k=1024 m=10-20 route=plain:width=64\n"
      "dtype=bf16 rows=512 k=1024 m=10-20 route=packed:width=64:along=2\n");
  const std::array tables{&table};
  const Dispatcher whole(hopper(), bf16(512, 1024), tables);
  for (const std::int64_t m : {10, 17, 20})
    EXPECT_THAT(routes_at(whole, m), testing::ElementsAre("cublaslt:id=6", "plain:width=64"));
  for (const std::int64_t m : {9, 21}) EXPECT_EQ(routes_at(whole, m), routes_at({hopper(), bf16(512, 1024), {}}, m));
  EXPECT_THAT(routes_at({hopper(), compact(512, 1024), tables}, 10), testing::ElementsAre("packed:width=64:along=2"));
  EXPECT_THAT(routes_at({hopper(114), bf16(512, 1024), tables}, 10), testing::Not(testing::Contains("plain:width=64")));
}

TEST(Dispatch, GivesEveryMItsOwnEntryWithinASizeClass) {
  const Table table = table_of(
      "dtype=bf16 rows=256 k=1024 m=1030-1040 route=general\n"
      "dtype=bf16 rows=512 k=1024 m=1035-1035 route=cublaslt:id=1\n"
      "dtype=bf16 rows=512 k=1024 m=1027-1050 route=cublaslt:id=2\n");
  const Dispatcher dispatcher(hopper(), bf16(512, 1024), std::array{&table});
  for (std::int64_t m = 1020; m <= 1060; ++m) {
    const std::string around = m >= 1027 && m <= 1050 ? "cublaslt:id=2" : "cublaslt";
    EXPECT_EQ(routes_at(dispatcher, m).front(), m == 1035 ? "cublaslt:id=1" : around) << m;
  }
}

TEST(Dispatch, LeavesOtherCardsAndPrefillToCublasLt) {
  Operands plain = bf16(512, 1024);
  plain.packed = false;
  EXPECT_THAT(routes_at({Card{.name = "Ampere", .sms = 108}, plain, {}}, 1),
              testing::ElementsAre("cublaslt", "general"));
  EXPECT_EQ(routes_at({hopper(), bf16(512, 1024), {}}, 4096).front(), "cublaslt");
  EXPECT_THAT(routes_at({hopper(), bf16(25600, 5120), {}}, 32),
              testing::ElementsAre(testing::ContainsRegex("^(packed|wide)")));
  plain.aligned_plain = false;
  EXPECT_THAT(routes_at({hopper(), plain, {}}, 1), testing::ElementsAre("general"));
}

TEST(Dispatch, FillsTheCardInHand) {
  for (const int sms : {60, 114, 132}) {
    const Dispatcher dispatcher(hopper(sms), bf16(5120, 5120), {});
    const Route route = dispatcher.choose({4, 0, 5120}).back().route;
    const auto ctas = estimate(route, {hopper(sms), dispatcher.operands(), {4, 0, 5120}}).value().ctas;
    EXPECT_GE(ctas, 0.7 * round_up<std::int64_t>(ctas, sms)) << name_of(route);
  }
}

// Qwen3-14B's gate and up projection. In CTAs of 192 rows, 50 of its 182 would be left for a second wave.
TEST(Dispatch, LeavesNoLastWaveThatIsTooSmallToKeepDramBusy) {
  const Card card = measured_card("NVIDIA H200");
  Operands operands = compact(34816, 5120);
  for (const bool is_invariant : {false, true}) {
    operands.batch_invariant = is_invariant;
    const Route route = Dispatcher(card, operands, {}).choose({32, 0, operands.n}).front().route;
    EXPECT_LE(estimate(route, {card, operands, {32, 0, operands.n}}).value().ctas, card.sms) << name_of(route);
  }
}

// Phi-4's. Two rounds leave 16 of its 280 jobs, which pairs would share on 32 SMs.
TEST(Dispatch, SharesNoLastRoundAmongTooFewSmsToKeepDramBusy) {
  const Dispatcher dispatcher(measured_card("NVIDIA H200"), compact(35840, 5120), {});
  for (const std::int64_t m : {32, 64}) {
    EXPECT_THAT(routes_at(dispatcher, m).front(), testing::Not(testing::ContainsRegex("^wide:.*across=2:split=2")));
  }
}

// Which of K's first stages each partial sum takes, CTA by CTA. They add up alike in a lone CTA and in a cluster.
using Order = std::pair<int, std::vector<std::vector<int>>>;
Order order_of(Config config) {
  if (config.split == 1) std::swap(config.along, config.split);
  Order order{config.along * config.split > 1 ? config.stage_columns() : 0,
              std::vector<std::vector<int>>(config.split)};
  for (int stage = 0; stage < config.along * config.split; ++stage) order.second[stage % config.split].push_back(stage);
  return order;
}

TEST(Dispatch, AnInvariantPlanFillsTheCardAtDecodeAndSharesOutEveryJobAlike) {
  const Card card = measured_card("NVIDIA H200");
  for (const auto& [n, k] : {std::pair{3584, 18944}, {1280, 8192}, {2880, 11008}}) {
    Operands operands = compact(n, k);
    operands.batch_invariant = true;
    const Dispatcher dispatcher(card, operands, {});
    const Route decode = dispatcher.choose({1, 0, n}).front().route;
    EXPECT_GE(estimate(decode, {card, operands, {1, 0, n}}).value().ctas * decode.config.along, 80) << name_of(decode);
    for (std::int64_t m = 1; m < 9000; m += 1 + m / 8) {
      const Route route = dispatcher.choose(dispatcher.key_of({m, 0, n})).front().route;
      const Config& config = route.config;
      EXPECT_EQ(order_of(config), order_of(decode.config)) << n << "x" << k << ", M = " << m;
      EXPECT_TRUE(config.kernel != Kernel::kWide || config.sets == 2 || route.always == 1) << name_of(route);
    }
  }
}

// A compact plan has nothing to fall back on.
TEST(Dispatch, GivesCompactPlansARouteThatFitsEveryCall) {
  for (const auto& [n, k] : {std::pair{7, 2048}, {33, 127}, {2304, 8192}, {151936, 5120}, {1 << 21, 128}}) {
    for (const bool invariant : {false, true}) {
      Operands operands = compact(n, k);
      operands.batch_invariant = invariant;
      const Dispatcher dispatcher(hopper(), operands, {});
      std::set<Order> summations;
      for (const Problem problem : {Problem{1, 0, n}, {17, n - 1, 1}, {129, 3, n - 3}, {257, 0, n}, {1 << 20, 0, n}}) {
        const auto [route, reason, tail] = dispatcher.choose(dispatcher.key_of(problem)).back();
        EXPECT_TRUE(route.tail == 0 || (tail && estimate(tail->route, {hopper(), operands, problem.tail(route.tail)})));
        EXPECT_TRUE(estimate(route, {hopper(), operands, problem}))
            << n << "x" << k << ", M = " << problem.m << ": " << name_of(route);
        summations.insert(order_of(route.config));
      }
      EXPECT_TRUE(!invariant || summations.size() == 1) << n << "x" << k;
    }
  }
}

TEST(Dispatch, KeepsOurKernelsForALlamaLayerAt128TokensWithoutATable) {
  for (const auto& [n, k] : {std::pair{4096, 4096}, {4096, 14336}, {28672, 4096}}) {
    EXPECT_NE(routes_at({measured_card("NVIDIA H200"), bf16(n, k), {}}, 128).front(), "cublaslt") << n << "x" << k;
  }
}

TEST(Dispatch, MarksPackedWeightsEvictFirstForDecodingAlone) {
  for (const auto& [n, k] : {std::pair{5120, 3072}, {3072, 8192}, {34816, 5120}, {1280, 5120}}) {
    for (const std::int64_t m : {48, 96, 128, 192, 2048}) {
      const std::string route = routes_at({measured_card("NVIDIA H200"), compact(n, k), {}}, m).front();
      EXPECT_EQ(parse_route(route).evict, m <= 128 ? 1 : 0) << route << " at " << m;
    }
  }
}

// The default workload's entries, which come first, are for lone calls.
TEST(Tables, MarkTheServedModelsWeightsEvictFirstForDecoding) {
  for (const Table& table : built_in_tables()) {
    const auto first = std::ranges::find(table.entries, 6144, &TableEntry::rows);
    ASSERT_NE(first, table.entries.end());
    for (const TableEntry& entry : std::span(first, table.entries.end())) {
      if (entry.most_m > 128 || (entry.route.kernel() != Kernel::kPacked && entry.route.kernel() != Kernel::kWide))
        continue;
      EXPECT_EQ(entry.route.evict, 1) << table.source << ": " << name_of(entry.route);
    }
  }
}

TEST(Dispatch, GivesPrefillToTheWideKernelInCompactAndInvariantPlans) {
  for (const auto& [n, k] : {std::pair{4096, 14336}, {5120, 4096}, {28672, 4096}}) {
    for (const bool invariant : {false, true}) {
      Operands operands = compact(n, k);
      operands.batch_invariant = invariant;
      EXPECT_THAT(routes_at({measured_card("NVIDIA H200"), operands, {}}, 2048),
                  testing::ElementsAre(testing::StartsWith("wide:")));
    }
  }
}

TEST(Dispatch, AnInvariantPlanLeavesItsPlainCopyAsideInALongPrefill) {
  for (const char* name : {"NVIDIA H200", "NVIDIA H100 80GB HBM3"}) {
    for (const auto& [n, k] : {std::pair{34816, 5120}, {28672, 4096}, {128256, 4096}}) {
      Operands operands = bf16(n, k);
      operands.batch_invariant = true;
      const Dispatcher both(measured_card(name), operands, {});
      operands.packed = false;
      const Dispatcher unpacked(measured_card(name), operands, {});
      for (const std::int64_t m : {512, 1024, 4096}) {
        EXPECT_THAT(routes_at(both, m), testing::ElementsAre(testing::StartsWith("wide:"))) << n << ", M = " << m;
        EXPECT_THAT(routes_at(unpacked, m), testing::ElementsAre(testing::StartsWith("plain:")));
      }
    }
  }
}

TEST(Dispatch, OnPartOfACardFitsPairsAndKeepsAnInvariantPlansSummation) {
  Card part = hopper(16);
  part.is_part = true;
  part.cublaslt = false;
  part.cluster_sms = {0, 16, 16};
  for (const auto& [n, k] : {std::pair{256, 8192}, {2304, 8192}, {28672, 4096}}) {
    for (const bool invariant : {false, true}) {
      Operands operands = bf16(n, k);
      operands.batch_invariant = invariant;
      const Dispatcher whole(hopper(), operands, {});
      for (const std::int64_t m : {1, 32, 200, 5000}) {
        const Route route = whole.on_part(part).choose({m, 0, n}).front().route;
        EXPECT_TRUE(estimate(route, {part, operands, {m, 0, n}})) << name_of(route);
        const Config usual = whole.choose({m, 0, n}).front().route.config;
        EXPECT_TRUE(!invariant || order_of(route.config) == order_of(usual));
      }
    }
  }
}

TEST(Clusters, FollowFromTheNumberOfSmsAlone) {
  EXPECT_EQ(cluster_sms_of(132), (ClusterSms{0, 132, 132, 117, 120, 110, 102, 105, 120}));
  EXPECT_EQ(cluster_sms_of(114), (ClusterSms{0, 114, 114, 99, 100, 95, 84, 84, 96}));
  EXPECT_EQ(cluster_sms_of(7), (ClusterSms{0, 7, 6, 6, 4, 5, 0, 0, 0}));
}

Choice first_choice(const Operands& operands, const Problem& problem) {
  return Dispatcher(measured_card("NVIDIA H200"), operands, {}).choose(problem).front();
}

TEST(Tails, TakeTheRowsOfANearlyEmptyLastRoundAfterTheHead) {
  // 198 runs of 128 rows by 4 of 256 tokens are six rounds of 132 jobs.
  for (const auto& [first_row, tail] : {std::pair{0, 256}, {3, 259}}) {
    const Choice choice = first_choice(compact(25603, 5120), {1024, first_row, 25600});
    EXPECT_EQ(choice.route.tail, tail);
    EXPECT_THAT(choice.tail, testing::Optional(testing::Field(&Tail::is_beside, false)));
  }
}

TEST(Tails, TakeTheJobThatHasNoClusterBesideTheHead) {
  const Operands operands = compact(5120, 12800);
  const Choice choice = first_choice(operands, {256, 0, 5120});
  EXPECT_EQ(std::pair(choice.route.config.split, choice.route.tail), std::pair(3, 128));
  const Tail tail = choice.tail.value_or(Tail{});
  ASSERT_TRUE(tail.is_beside);
  EXPECT_THAT(choice.reason, HasSubstr("the tail runs beside it, as " + name_of(tail.route)));
  const Card card = measured_card("NVIDIA H200");
  EXPECT_EQ(estimate(choice.route, {card, operands, {256, 0, 5120}}).value().ctas, 117);
  EXPECT_THAT(estimate(tail.route, {card, operands, {256, 4992, 128}}).value().ctas,
              testing::AllOf(testing::Gt(0), testing::Le(15)));
}

TEST(Tails, ReadOnlyPackedWeightsAndAreNoneWhereTheCallIsShorter) {
  const Table table = table_of("dtype=bf16 rows=512 k=1024 m=4096 route=wide:width=256:tail=128\n");
  const Dispatcher dispatcher(hopper(), bf16(512, 1024), std::array{&table});
  const Choice choice = dispatcher.choose({4096, 0, 512}).front();
  EXPECT_THAT(name_of(choice.tail.value_or(Tail{}).route), testing::ContainsRegex("^(packed|wide)"));
  EXPECT_FALSE(dispatcher.choice_of(choice.route, {4096, 0, 128}, "").tail);
}

TEST(Tails, OfATableAreNotForABatchInvariantPlan) {
  const std::string tuned = "wide:width=128:across=3:tail=3328";
  const Table table = table_of("dtype=bf16 rows=28672 k=4096 m=128-128 route=" + tuned + "\n");
  const std::array tables{&table};
  Operands operands = compact(28672, 4096);
  EXPECT_THAT(routes_at({hopper(), operands, tables}, 128), testing::ElementsAre(tuned));
  operands.batch_invariant = true;
  EXPECT_EQ(routes_at({hopper(), operands, tables}, 128), routes_at({hopper(), operands, {}}, 128));
}

TEST(Tails, AddInTheOrderOfABatchInvariantPlan) {
  std::set<std::pair<int, bool>> runs_and_places;
  for (const auto& [n, k] : {std::pair{25600, 5120}, {5120, 12800}, {7168, 5120}, {1280, 8192}}) {
    Operands operands = compact(n, k);
    operands.batch_invariant = true;
    const Dispatcher dispatcher(measured_card("NVIDIA H200"), operands, {});
    const Order order = order_of(dispatcher.choose({1, 0, n}).front().route.config);
    for (std::int64_t m = 1; m < 3000; m += 1 + m / 8) {
      const std::optional<Tail> tail = dispatcher.choose({m, 0, n}).front().tail;
      if (!tail) continue;
      const Config& config = tail->route.config;
      EXPECT_EQ(order_of(config), order) << n << "x" << k << ", M = " << m;
      EXPECT_TRUE(config.kernel != Kernel::kWide || config.split == 1 || config.sets == 2 || tail->route.always == 1);
      runs_and_places.insert({config.along * config.split, tail->is_beside});
    }
  }
  EXPECT_THAT(runs_and_places, testing::IsSupersetOf({std::pair{1, false}, {3, true}}));
}

// A kernel that nothing picks only costs time to build and to check. One that is in no table needs a call here.
TEST(Dispatch, ATableOrTheCostModelPicksEveryCompiledKernel) {
  std::set<Config> unpicked;
  for (const Route& route : Dispatcher(hopper(), bf16(232, 900), {}).compiled_routes()) {
    if (route.is_hopper_kernel()) unpicked.insert(route.config);
  }
  ASSERT_GT(unpicked.size(), 100U);
  const auto pick = [&](Config config) {
    if (config.kernel == Kernel::kWide) config.split = 1;
    unpicked.erase(config);
  };
  for (const Table& table : built_in_tables()) {
    for (const TableEntry& entry : table.entries) pick(entry.route.config);
  }
  const auto pick_for = [&](Operands operands, std::initializer_list<std::array<std::int64_t, 3>> n_k_m) {
    for (const auto& [n, k, m] : n_k_m) {
      std::tie(operands.n, operands.k) = std::pair(n, k);
      for (const char* card : {"NVIDIA H200", "NVIDIA H100 80GB HBM3"}) {
        pick(Dispatcher(measured_card(card), operands, {}).choose({m, 0, n}).front().route.config);
      }
    }
  };
  pick_for({.packed = true},
           {{128, 9728, 3},   {704, 4352, 9},   {9984, 512, 4},   {4480, 512, 1},   {9088, 640, 5},   {16704, 512, 1},
            {22464, 768, 4},  {40448, 512, 2},  {128, 18304, 9},  {640, 768, 22},   {11648, 512, 9},  {16256, 768, 9},
            {52416, 512, 9},  {128, 1280, 54},  {832, 63104, 9},  {640, 9344, 87},  {512, 2176, 65},  {5632, 640, 89},
            {326, 3479, 581}, {9984, 512, 38},  {3136, 512, 272}, {22464, 768, 40}, {4416, 9728, 42}, {8896, 4992, 34},
            {70272, 512, 4},  {39104, 128, 29}, {41536, 512, 51}, {2112, 640, 505}, {96448, 768, 6},  {8576, 3840, 69},
            {1792, 512, 926}, {9984, 512, 274}, {960, 768, 7881}, {4672, 896, 912}});
  pick_for({.aligned_plain = true},
           {{576, 1536, 4}, {1536, 4224, 3}, {5504, 512, 1}, {8704, 640, 1}, {40320, 768, 4}, {320, 8320, 83}});
  pick_for({.aligned_plain = true, .batch_invariant = true}, {{384, 12800, 1161}});
  pick_for({.packed = true, .batch_invariant = true}, {{4608, 1024, 256},
                                                       {1536, 1024, 1536},
                                                       {5120, 1024, 1024},
                                                       {4608, 4096, 4096},
                                                       {3072, 1024, 1024},
                                                       {7168, 4096, 448},
                                                       {5632, 12288, 4096},
                                                       {4096, 12288, 2048}});
  for (const Config& config : unpicked) ADD_FAILURE() << name_of({config});
}

TEST(Variants, CombineTheHintsOfOneGroupAndKeepTheRest) {
  const Route route = parse_route("plain:width=64:split=2:pace=95:evict=1");
  std::vector<std::string> names;
  std::ranges::transform(variants_of(route, 1), std::back_inserter(names), name_of);
  const std::string kept = "plain:width=64:split=2:pace=95";
  EXPECT_THAT(names, testing::ElementsAre(kept, kept + ":evict=1", kept + ":warm=1", kept + ":evict=1:warm=1",
                                          kept + ":warm=2", kept + ":evict=1:warm=2"));
  EXPECT_THAT(variants_of(route, 2), testing::IsEmpty());
  EXPECT_THAT(variants_of(kHeuristicRoute, 0), testing::IsEmpty());
}

TEST(Variants, LeavePackedWeightsEvictFirst) {
  for (const std::string kept : {"packed:width=64:along=2:tail=8:evict=1", "wide:width=64:tail=8:pace=95:evict=1"}) {
    std::vector<std::string> names;
    std::ranges::transform(variants_of(parse_route(kept), 1), std::back_inserter(names), name_of);
    EXPECT_THAT(names, testing::Contains(kept + ":warm=1"));
    EXPECT_THAT(names, testing::Each(testing::StartsWith(kept)));
  }
}

TEST(Dispatch, NeverNamesCublasLtWhereItIsTurnedOff) {
  Card card = hopper();
  card.cublaslt = false;
  const Table table = table_of("dtype=bf16 rows=512 k=1024 m=4096 route=cublaslt:id=6\n");
  const Dispatcher dispatcher(card, bf16(512, 1024), std::array{&table});
  EXPECT_THAT(routes_at(dispatcher, 4096), testing::ElementsAre(testing::Not(HasSubstr("cublaslt"))));
  EXPECT_THAT(dispatcher.cublaslt_routes(), testing::IsEmpty());
}

}  // namespace
}  // namespace thinmm::dispatch
