#include "reference/checkpoint.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "reference/safetensors.hpp"
#include "support/input_error.hpp"
#include "support/testing/scratch.hpp"

namespace thinmm::reference {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string length_field(std::uint64_t length) { return {reinterpret_cast<const char*>(&length), sizeof length}; }

std::string file_of(const std::string& header, const std::string& data) {
  return length_field(header.size()) + header + data;
}

struct Tensor {
  std::string name;
  std::size_t n = 2;
  std::size_t k = 4;
  std::string dtype = "BF16";
};

// Each tensor's bytes are the last letter of its name.
std::string file_of(const std::vector<Tensor>& tensors) {
  std::string header = R"({"__metadata__": {"format": "pt"})";
  std::string data;
  for (const Tensor& tensor : tensors) {
    const std::size_t begin = data.size();
    data.append(tensor.n * tensor.k * (tensor.dtype == "F32" ? 4 : 2), tensor.name.back());
    header += fmt::format(R"(, "{}": {{"dtype": "{}", "shape": [{}, {}], "data_offsets": [{}, {}]}})", tensor.name,
                          tensor.dtype, tensor.n, tensor.k, begin, data.size());
  }
  return file_of(header + "}  ", data);
}

auto opening(const std::string& path, const std::vector<std::string>& patterns = {}) {
  return [=] { open_checkpoint(path, patterns); };
}

auto refuses_with(const auto&... parts) {
  return testing::ThrowsMessage<support::InputError>(testing::AllOf(HasSubstr(parts)...));
}

std::string contents_of(const Layer& layer) {
  std::string bytes(layer.n * layer.k * 2, '\0');
  read_tensor(layer.sources.at(0), std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::vector<std::string> summary_of(const Workload& workload) {
  std::vector<std::string> lines;
  lines.reserve(workload.layers.size());
  for (const Layer& layer : workload.layers) {
    lines.push_back(fmt::format("{} {}x{} {}, {} of {}", layer.name, layer.n, layer.k, dtype_name(layer.dtype),
                                layer.count, layer.sources.size()));
  }
  return lines;
}

TEST(Checkpoint, FileIndexAndFolderGiveTheSameMatrices) {
  const test::Scratch whole;
  const test::Scratch sharded;
  const std::string file = whole.write("model.safetensors", file_of({{"b"}, {"a"}}));
  sharded.write("1.safetensors", file_of({{"a"}}));
  sharded.write("2.safetensors", file_of({{"unlisted"}, {"b"}}));
  const std::string index =
      sharded.write("x.safetensors.index.json",
                    "\xEF\xBB\xBF{\"weight_map\":\r\n{\"a\": \"1.safetensors\", \"b\": \"2.safetensors\"}}");
  for (const std::string& path : {file, whole.folder() + "/", index, sharded.folder()}) {
    const std::vector<Layer> matrices = open_checkpoint(path).matrices;
    ASSERT_EQ(matrices.size(), 2) << path;
    EXPECT_EQ(contents_of(matrices[0]), std::string(16, 'a')) << path;
    EXPECT_EQ(contents_of(matrices[1]), std::string(16, 'b')) << path;
  }
}

TEST(Checkpoint, RolesBecomeLayers) {
  std::vector<Tensor> tensors{{"embed.weight"}, {"half.weight", 2, 4, "F16"}};
  for (const char* layer : {"10", "2", "1"}) {
    tensors.push_back({fmt::format("layers.{}.attn.q.weight", layer), 8, 4});
    tensors.push_back({fmt::format("layers.{}.router.weight", layer), 2, 4, "F32"});
    for (const int expert : {0, 1}) tensors.push_back({fmt::format("layers.{}.experts.{}.up.weight", layer, expert)});
  }
  const test::Scratch scratch;
  Checkpoint checkpoint = open_checkpoint(scratch.write("m.safetensors", file_of(tensors)));
  const Workload workload = workload_of_checkpoint(checkpoint);
  EXPECT_EQ(workload.depth, 3);
  ASSERT_THAT(summary_of(workload),
              ElementsAre("attn.q 8x4 bf16, 1 of 3", "experts.*.up 2x4 bf16, 2 of 6", "router 2x4 f32, 1 of 3"));
  EXPECT_EQ(workload.layers[0].sources[2].tensor, "layers.10.attn.q.weight");
  EXPECT_THAT(checkpoint.notes, ElementsAre(HasSubstr("F16"), HasSubstr("embed.weight")));

  Checkpoint chosen = open_checkpoint(scratch.path("m.safetensors"), {"embed*"});
  EXPECT_THAT(summary_of(workload_of_checkpoint(chosen)), ElementsAre("embed 2x4 bf16, 1 of 1"));
  EXPECT_THAT(opening(scratch.path("m.safetensors"), {"embed*", "head"}), refuses_with("matches 'head'"));
}

// The workload of these tensors, with its notes.
std::pair<Workload, std::vector<std::string>> workload_of(const std::vector<Tensor>& tensors,
                                                          const std::vector<std::string>& patterns = {}) {
  const test::Scratch scratch;
  Checkpoint checkpoint = open_checkpoint(scratch.write("m", file_of(tensors)), patterns);
  Workload workload = workload_of_checkpoint(checkpoint);
  return {workload, checkpoint.notes};
}

TEST(Checkpoint, RolesOfOneNameStayApart) {
  EXPECT_THAT(summary_of(workload_of({{"a.0.up"}, {"a.1.up", 4, 4}, {"b.0.up"}}).first),
              ElementsAre("a.0.up 2x4 bf16, 1 of 1", "a.1.up 4x4 bf16, 1 of 1", "b.0.up 2x4 bf16, 1 of 1"));
}

// `tensor` in layers `first` to `last`, whose number stands for the {} in its name.
void add_to_layers(std::vector<Tensor>& tensors, int first, int last, const Tensor& tensor) {
  for (int layer = first; layer <= last; ++layer) {
    tensors.emplace_back(tensor).name = fmt::format(fmt::runtime(tensor.name), layer);
  }
}

TEST(Checkpoint, AQuantisedModelHasNoProjection) {
  for (const char* scales : {"weight_scale_inv", "weight_scale", "scales", "weight.absmax"}) {
    for (std::vector<Tensor> tensors : {std::vector<Tensor>{}, {{"embed_tokens.weight"}, {"lm_head.weight"}}}) {
      add_to_layers(tensors, 0, 1, {"layers.{}.q.weight", 2, 4, "I16"});
      add_to_layers(tensors, 0, 1, {std::string("layers.{}.q.") + scales, 2, 4, "F32"});
      EXPECT_THAT([&] { workload_of(tensors); }, refuses_with("no projection of a type", scales));
      EXPECT_EQ(workload_of(tensors, {std::string("*") + scales}).first.layers.size(), 1);
    }
  }
}

TEST(Checkpoint, EachMatrixCountsAsOftenAsItOccurs) {
  std::vector<Tensor> dense_first{{"layers.0.mlp.up.weight", 16, 4}};
  add_to_layers(dense_first, 0, 7, {"layers.{}.q.weight"});
  add_to_layers(dense_first, 1, 7, {"layers.{}.experts.0.up.weight"});
  add_to_layers(dense_first, 1, 7, {"layers.{}.experts.1.up.weight"});
  add_to_layers(dense_first, 1, 7, {"layers.{}.experts.up_proj_bias"});
  const auto [workload, notes] = workload_of(dense_first);
  EXPECT_EQ(workload.depth, 1);
  EXPECT_THAT(summary_of(workload),
              ElementsAre("mlp.up 16x4 bf16, 1 of 1", "q 2x4 bf16, 8 of 8", "experts.*.up 2x4 bf16, 14 of 14"));
  EXPECT_THAT(
      notes,
      ElementsAre(HasSubstr("7 tensors with the name of a scale, a bias or a norm (layers.1.experts.up_proj_bias")));

  std::vector<Tensor> two_towers;
  add_to_layers(two_towers, 0, 7, {"text.{}.scale_proj.weight"});
  add_to_layers(two_towers, 0, 11, {"vision.{}.fc.weight"});
  EXPECT_EQ(workload_of(two_towers).first.depth, 4);
  EXPECT_THAT(summary_of(workload_of(two_towers).first),
              ElementsAre("scale_proj 2x4 bf16, 2 of 8", "fc 2x4 bf16, 3 of 12"));
}

TEST(Checkpoint, SaysThatConv1dWeightsAreTransposed) {
  EXPECT_THAT(workload_of({{"h.0.mlp.c_fc.weight", 2, 8}}).second, ElementsAre(HasSubstr("stored transposed")));
  EXPECT_THAT(workload_of({{"h.0.mlp.c_fc.weight", 8, 2}}).second, ElementsAre());
}

TEST(Checkpoint, ASnapshotHasItsModelsNameAndIgnoresAStaleIndex) {
  const test::Scratch scratch;
  const std::string snapshot = "models--some-lab--tiny--v2/snapshots/0a1b2c/";
  std::filesystem::create_directories(scratch.path(snapshot));
  scratch.write(snapshot + "model.safetensors.index.json", R"({"weight_map": {"b": "gone.safetensors"}})");
  const std::string file = scratch.write(snapshot + "model.safetensors", file_of({{"a"}}));
  for (const std::string& path : {scratch.path(snapshot), file}) {
    const Checkpoint checkpoint = open_checkpoint(path);
    EXPECT_EQ(checkpoint.name, "some-lab/tiny--v2");
    EXPECT_EQ(checkpoint.matrices.at(0).name, "a");
  }
}

TEST(Checkpoint, EveryTruncationIsRefused) {
  const std::string whole = file_of({{"a"}, {"b"}});
  EXPECT_EQ(parse_safetensors(whole, whole.size(), "f").size(), 2);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THROW(parse_safetensors(whole.substr(0, size), size, "f"), support::InputError) << size;
  }
}

TEST(Checkpoint, LyingHeadersAreNamed) {
  const auto entry = [](const char* shape, const char* offsets) {
    return fmt::format(R"({{"dtype": "BF16", "shape": {}, "data_offsets": {}}})", shape, offsets);
  };
  const auto one = [&](const char* shape, const char* offsets) {
    return file_of("{\"w\": " + entry(shape, offsets) + "}", "12345678");
  };
  const std::vector<std::pair<std::string, std::string>> files{
      {"", "too few"},
      {"version https://git-lfs", "Git LFS"},
      {length_field(UINT64_MAX) + "{}", "past the limit"},
      {length_field(3) + "{}", "truncated"},
      {file_of("{\"w\": ", ""), "not valid JSON"},
      {file_of("[]", ""), "not a JSON object"},
      {file_of(std::string(1000, '['), ""), "nested deeper"},
      {file_of(R"({"w": 1})", ""), "'dtype'"},
      {file_of(R"({"\u001b[2J": 1})", ""), "control characters"},
      {one("[2, -2]", "[0, 8]"), "whole numbers"},
      {one("[2, 1e999]", "[0, 8]"), "too large"},
      {one("[2, 3]", "[0, 8]"), "needs 12 bytes"},
      {one("[4294967296, 4294967296]", "[0, 0]"), "overflows"},
      {one("[2, 2]", "[8, 0]"), "[begin, end]"},
      {one("[2, 2]", "[1, 9]"), "truncated"},
      {one("[1, 2]", "[4, 8]"), "4 bytes before it"},
      {one("[1, 2]", "[0, 4]"), "last 4 bytes"},
      {file_of("{\"v\": " + entry("[2, 2]", "[0, 8]") + ", \"w\": " + entry("[2, 2]", "[0, 8]") + "}", "12345678"),
       "overlaps"},
      {one("[4]", "[0, 8]"), "no BF16 or F32 matrix"},
      {file_of({{"w", 1, kMaxExtent + 1}}), "past the limits"},
  };
  const test::Scratch scratch;
  for (const auto& [contents, cause] : files) {
    EXPECT_THAT(opening(scratch.write("bad.safetensors", contents)), refuses_with("bad.safetensors", cause));
  }
}

TEST(Checkpoint, BadIndexesAndFoldersAreNamed) {
  const test::Scratch scratch;
  EXPECT_THAT(opening(scratch.path("absent")), refuses_with("No such file"));
  EXPECT_THAT(opening(scratch.folder()), refuses_with("no .safetensors file"));
  scratch.write("1.safetensors", file_of({{"a"}}));
  scratch.write("2.safetensors", file_of({{"a"}}));
  EXPECT_THAT(opening(scratch.folder()), refuses_with("is in both"));
  const auto opening_index = [&](const char* text) { return opening(scratch.write("i.json", text)); };
  EXPECT_THAT(opening_index("{\n\n,}"), refuses_with("i.json:3:"));
  EXPECT_THAT(opening_index("{}"), refuses_with("weight_map"));
  EXPECT_THAT(opening_index(R"({"weight_map": {"a": "../1.safetensors"}})"), refuses_with("inside the index's folder"));
  EXPECT_THAT(opening_index(R"({"weight_map": {"a": "3.safetensors"}})"), refuses_with("3.safetensors: cannot read"));
  EXPECT_THAT(opening_index(R"({"weight_map": {"b": "1.safetensors"}})"), refuses_with("lacks it"));
}

}  // namespace
}  // namespace thinmm::reference
