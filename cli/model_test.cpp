// --model, as a user meets it. ci/engines holds its shapes and its memory to vLLM's.
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "cli/test_support.hpp"

namespace thinmm::cli {
namespace {

class ModelOption : public Thinmm {
 protected:
  // Writes the config with these changes, where a null removes a key.
  [[nodiscard]] ShellResult run(const std::string& command, const std::string& changes = "{}") const {
    nlohmann::json changed = config;
    changed.merge_patch(nlohmann::json::parse(changes));
    support::write_file_whole(scratch.folder() + "/tiny/config.json", changed.dump());
    return shell("thinmm " + command);
  }

  // The weights lie between 1 and 2. Those of `scattered` have any exponent, and so do not pack.
  void write_weights(const std::map<std::string, std::vector<std::size_t>>& shapes,
                     const std::string& scattered) const {
    nlohmann::json header;
    std::string data;
    std::minstd_rand random(shapes.size());
    for (const auto& [name, shape] : shapes) {
      std::size_t bytes = 2;
      for (const std::size_t side : shape) bytes *= side;
      header[name] = {{"dtype", "BF16"}, {"shape", shape}, {"data_offsets", {data.size(), data.size() + bytes}}};
      std::string values(bytes, '\x3f');
      for (std::size_t i = 1; name == scattered && i < bytes; i += 2) values[i] = static_cast<char>(random() % 64);
      data += values;
    }
    const std::string text = header.dump();
    const std::uint64_t size = text.size();
    support::write_file_whole(scratch.folder() + "/tiny/model.safetensors",
                              std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + text + data);
  }

  nlohmann::json config = {{"architectures", {"LlamaForCausalLM"}},
                           {"torch_dtype", "bfloat16"},
                           {"hidden_size", 512},
                           {"intermediate_size", 1024},
                           {"num_hidden_layers", 32},
                           {"num_attention_heads", 8},
                           {"num_key_value_heads", 2},
                           {"vocab_size", 2000}};
};

TEST_F(ModelOption, SaysWhatIsPackedAndWhatIsLeft) {
  const ShellResult result = run("info --model tiny --json i.json", R"({"tie_word_embeddings": true})");
  EXPECT_THAT(result, ends(0, "The flag packs 64 linear layers, from 96.0 to 73.3 MiB."));
  EXPECT_THAT(result, ends(0, "left: under 1 MiB"));
  EXPECT_THAT(result, ends(0, "left: tied to the embedding"));
  EXPECT_EQ(json("i.json")["memory"]["bytes_before"], 2 * 512 * ((32 * (768 + 512 + 2048 + 1024)) + 2048));
  // Four ranks hold one of the two key-value heads each.
  EXPECT_THAT(run("info --model tiny/config.json --tp 4"), ends(0, " 256 x 512 "));
  EXPECT_THAT(run("info --model tiny", R"({"num_hidden_layers": 2})"), ends(0, "left: the workspace would outweigh"));
}

TEST_F(ModelOption, RefusalsNameTheCause) {
  const std::map<std::string, std::string> causes{
      {R"({"architectures": ["Mamba\u001bLM"]})", "the architecture 'Mamba"},
      {R"({"architectures": null})", "no 'architectures' and no 'model_type'"},
      {R"({"quantization_config": {"quant_method": "fp8"}})", "quantised ('quantization_config' names 'fp8')"},
      {R"({"torch_dtype": "float16"})", "'torch_dtype' is 'float16'"},
      {R"({"dtype": "float32"})", "'dtype' is 'float32'"},
      {R"({"hidden_size": null})", "'hidden_size' is missing"},
      {R"({"hidden_size": "512"})", "'hidden_size' must be a whole number"},
      {R"({"num_attention_heads": 0})", "'num_attention_heads' must be a whole number from 1"},
      {R"({"num_attention_heads": 1024})", "a matrix of 0 x 512"},
      {R"({"num_hidden_layers": 100000})", "from 1 to 1024"},
      {R"({"intermediate_size": 1048576})", "a matrix of 2097152 x 512"},
      {R"({"architectures": ["Gemma3ForConditionalGeneration"], "text_config": {"head_dim": 1.5}})",
       "'text_config.head_dim' must be"},
      {R"({"architectures": ["Mistral3ForConditionalGeneration"], "text_config": {"model_type": "other"}})",
       "the architecture 'other' is unknown"}};
  for (const auto& [changes, cause] : causes) {
    const ShellResult result = run("info --model tiny", changes);
    EXPECT_THAT(result, ends(2, cause)) << result.output;
    EXPECT_EQ(result.output.find('\x1b'), std::string::npos);
  }
  EXPECT_THAT(run("check --model tiny --tp 3"), ends(2, "--tp 3 does not divide the number of attention heads"));
  EXPECT_THAT(run("perf --model tiny --tp 8"), ends(2, "would pack nothing"));
  EXPECT_THAT(run("tune --model tiny", R"({"hidden_size": 65536, "intermediate_size": 65536})"),
              ends(2, "give a larger --tp"));
  EXPECT_THAT(run("fuzz --model tiny --shape 8x8"), ends(2, "--model brings its own workload"));
  EXPECT_THAT(run("info --tp 2"), ends(2, "--tp needs --model"));
  EXPECT_THAT(run("info --model owner/name"), ends(2, "downloads nothing"));
  EXPECT_THAT(shell("echo '{' >bad.json; thinmm info --model bad.json"), ends(2, "bad.json: not JSON"));
}

// Transformers 5 would tie it by default, but these checkpoints have a head of their own, and the engines load that.
TEST_F(ModelOption, Mistral3HasAHeadUnlessItsConfigTiesIt) {
  config = {{"architectures", {"Mistral3ForConditionalGeneration"}}, {"text_config", {{"model_type", "mistral"}}}};
  EXPECT_THAT(run("info --model tiny"), testing::AllOf(ends(0, "BF16 is assumed"), testing::Not(ends(0, "tied"))));
  EXPECT_THAT(run("info --model tiny", R"({"text_config": {"tie_word_embeddings": true}})"), ends(0, "left: tied"));
}

TEST_F(ModelOption, PerfTimesCompactPlansAndPlotsTheStep) {
  EXPECT_THAT(run("perf --model tiny --m 1,2 --sample-time 100ms --json r.json", R"({"tie_word_embeddings": true})"),
              ends(0, "All matrices of a decode step"));
  nlohmann::json results = json("r.json");
  EXPECT_EQ(results["perf"]["weights"], "normal, in compact plans");
  EXPECT_EQ(results["perf"]["model"]["left"], nlohmann::json({"qkv", "o", "head"}));

  results["perf"].update({{"host", false}, {"model", {{"no_gain_from", 2}}}});
  support::write_file_whole(scratch.folder() + "/gpu.json", results.dump());
  EXPECT_EQ(shell("thinmm report gpu.json --html r.html --markdown r.md").status, 0);
  for (const char* file : {"r.html", "r.md"})
    EXPECT_THAT(scratch.read(file), testing::HasSubstr("gains up to a batch of 1, and stops gaining from 2"));
  EXPECT_THAT(scratch.read("r.html"), testing::HasSubstr("aria-label=\"all matrices of a decode step\""));
}

TEST_F(ModelOption, ACheckpointEndsOnWhatAServerSaves) {
  std::map<std::string, std::vector<std::size_t>> shapes{{"model.embed_tokens.weight", {2048, 512}},
                                                         {"lm_head.weight", {2048, 512}}};
  for (const std::string block : {"model.layers.0.", "model.layers.1."}) {
    for (const char* name : {"q", "k", "v", "o"}) shapes[block + "self_attn." + name + "_proj.weight"] = {512, 512};
    shapes[block + "mlp.gate.weight"] = {8, 512};
  }
  // One block stores its experts together, and the other apart.
  shapes["model.layers.0.mlp.experts.gate_up_proj"] = {8, 2048, 512};
  shapes["model.layers.0.mlp.experts.down_proj"] = {8, 512, 1024};
  for (int expert = 0; expert < 8; ++expert) {
    const std::string name = "model.layers.1.mlp.experts." + std::to_string(expert);
    shapes[name + ".w1.weight"] = shapes[name + ".w3.weight"] = {1024, 512};
    shapes[name + ".w2.weight"] = {512, 1024};
  }
  write_weights(shapes, "lm_head.weight");
  const std::string total = "packs 2 linear layers and 2 layers of experts, from 51.0 to 38.8 MiB";
  EXPECT_THAT(shell("thinmm info --weights tiny --json names.json"), ends(0, total));
  EXPECT_THAT(run("info --weights tiny --json config.json",
                  R"({"architectures": ["MixtralForCausalLM"], "num_hidden_layers": 2, "num_key_value_heads": 8})"),
              testing::AllOf(ends(0, total), testing::Not(ends(0, "Without a config"))));
  EXPECT_EQ(json("names.json")["memory"], json("config.json")["memory"]);
}

}  // namespace
}  // namespace thinmm::cli
