#include "reference/model/architectures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <string_view>

#include "reference/checkpoint.hpp"
#include "reference/model/blocks.hpp"
#include "reference/model/serving.hpp"
#include "reference/model/towers.hpp"
#include "support/input_error.hpp"

namespace thinmm::reference::model {
namespace {

struct Decoder {
  std::string_view model_type;
  std::string_view architecture;  // empty if it comes only with towers
  AddBlock* add_block;
  const char* blocks_key = "num_hidden_layers";
  const char* vocabulary_key = "vocab_size";
};

constexpr auto kDecoders = std::to_array<Decoder>({
    {"llama", "LlamaForCausalLM", add_llama_block},
    {"llama4_text", "Llama4ForCausalLM", add_llama4_block},
    {"mistral", "MistralForCausalLM", add_llama_block},
    {"ministral", "MinistralForCausalLM", add_llama_block},
    {"ministral3", "Ministral3ForCausalLM", add_llama_block},
    {"mixtral", "MixtralForCausalLM", add_mixtral_block},
    {"qwen2", "Qwen2ForCausalLM", add_llama_block},
    {"qwen2_moe", "Qwen2MoeForCausalLM", add_qwen_moe_block},
    {"qwen2_vl_text", "", add_llama_block},
    {"qwen2_5_vl_text", "", add_llama_block},
    {"qwen3", "Qwen3ForCausalLM", add_llama_block},
    {"qwen3_moe", "Qwen3MoeForCausalLM", add_qwen_moe_block},
    {"qwen3_next", "Qwen3NextForCausalLM", add_qwen_hybrid_moe_block},
    {"qwen3_vl_text", "", add_llama_block},
    {"qwen3_vl_moe_text", "", add_qwen_moe_block},
    {"qwen3_5_text", "Qwen3_5ForCausalLM", add_qwen_hybrid_block},
    {"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM", add_qwen_hybrid_moe_block},
    {"gemma", "GemmaForCausalLM", add_llama_block},
    {"gemma2", "Gemma2ForCausalLM", add_llama_block},
    {"gemma3_text", "Gemma3ForCausalLM", add_llama_block},
    {"gemma4_text", "Gemma4ForCausalLM", add_gemma4_block},
    {"phi", "PhiForCausalLM", add_phi_block},
    {"phi3", "Phi3ForCausalLM", add_llama_block},
    {"phimoe", "PhiMoEForCausalLM", add_mixtral_block},
    {"phimoe", "PhimoeForCausalLM", add_mixtral_block},
    {"chatglm", "ChatGLMModel", add_chatglm_block, "num_layers", "padded_vocab_size"},
    {"chatglm", "ChatGLMForConditionalGeneration", add_chatglm_block, "num_layers", "padded_vocab_size"},
    {"glm", "GlmForCausalLM", add_llama_block},
    {"glm4", "Glm4ForCausalLM", add_llama_block},
    {"glm4_moe", "Glm4MoeForCausalLM", add_glm_moe_block},
    {"glm4_moe_lite", "Glm4MoeLiteForCausalLM", add_glm_latent_block},
});

struct Multimodal {
  std::string_view model_type;
  std::string_view architecture;
  std::string_view usual_decoder;
  AddTowers* add_towers;
};

constexpr auto kMultimodals = std::to_array<Multimodal>({
    {"llama4", "Llama4ForConditionalGeneration", "llama4_text", add_llama4_towers},
    {"mistral3", "Mistral3ForConditionalGeneration", "mistral", add_mistral3_towers},
    {"qwen2_vl", "Qwen2VLForConditionalGeneration", "qwen2_vl_text", add_qwen2_towers},
    {"qwen2_5_vl", "Qwen2_5_VLForConditionalGeneration", "qwen2_5_vl_text", add_qwen25_towers},
    {"qwen3_vl", "Qwen3VLForConditionalGeneration", "qwen3_vl_text", add_qwen3_towers},
    {"qwen3_vl_moe", "Qwen3VLMoeForConditionalGeneration", "qwen3_vl_moe_text", add_qwen3_towers},
    {"qwen3_5", "Qwen3_5ForConditionalGeneration", "qwen3_5_text", add_qwen35_towers},
    {"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe_text", add_qwen35_towers},
    {"gemma3", "Gemma3ForConditionalGeneration", "gemma3_text", add_gemma3_towers},
    {"gemma4", "Gemma4ForConditionalGeneration", "gemma4_text", add_gemma4_towers},
});

// By its architecture or its type, which cannot be mistaken for each other.
template <typename Entry, std::size_t kCount>
const Entry* find_in(const std::array<Entry, kCount>& table, std::string_view name) {
  const auto* found = std::ranges::find_if(
      table, [&](const Entry& entry) { return entry.model_type == name || entry.architecture == name; });
  return found == table.end() || name.empty() ? nullptr : found;
}

std::string architecture_of(const Config& config) {
  const std::vector<std::string> listed = config.words("architectures");
  if (!listed.empty()) return listed.front();
  if (!config.has("model_type")) config.fail("not a model's config: it has no 'architectures' and no 'model_type'");
  return config.text_or("model_type", "");
}

const Decoder& decoder_named(const std::string& name, const Config& config) {
  if (const Decoder* decoder = find_in(kDecoders, name)) return *decoder;
  config.fail(fmt::format(
      "the architecture {} is unknown. --model reads the Llama, Qwen, Mistral, Mixtral, Gemma, Phi and GLM models that "
      "docs/workloads.md lists; describe another with --workload or --shape",
      support::in_quotes(name)));
}

void refuse_quantised(const Config& config) {
  for (const char* key : {"quantization_config", "compression_config", "quantization"}) {
    if (!config.has(key) || config.section(key).keys().empty()) continue;
    const std::string method = config.section(key).text_or("quant_method", "");
    config.fail(fmt::format("the model is quantised ({}{}), and thinmm packs only BF16 weights", config.quoted(key),
                            method.empty() ? "" : " names " + support::in_quotes(method)));
  }
  if (config.size_or("quantization_bit", 0) > 0)
    config.fail("the model is quantised ('quantization_bit' is set), and thinmm packs only BF16 weights");
}

// Returns whether the config names a type.
bool require_bf16(const Config& config) {
  const char* const key = config.has("dtype") ? "dtype" : "torch_dtype";
  const std::string type = config.text_or(key, "bfloat16");
  if (type == "bfloat16" || type == "torch.bfloat16") return config.has(key);
  config.fail(
      fmt::format("{} is {}, and thinmm packs only BF16 weights. If you serve the model with --dtype bfloat16, "
                  "write \"bfloat16\" there in a copy of this file",
                  config.quoted(key), support::in_quotes(type)));
}

// Blocks of other sizes share a role's name, and a workload's names must differ.
void number_namesakes(std::vector<Part>& parts) {
  std::map<std::string, int> seen;
  for (Part& part : parts) {
    if (const int number = ++seen[part.layer.name]; number > 1) part.layer.name += fmt::format("_{}", number);
  }
}

}  // namespace

Model read_model(const std::string& path, std::int64_t ranks) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::exists(path, error) && !path.ends_with(".json")) {
    throw support::InputError(path, 0,
                              "no such folder or file. --model downloads nothing: fetch its config.json first");
  }
  const fs::path file = fs::is_directory(path, error) ? fs::path(path) / "config.json" : fs::path(path);
  const Config config = Config::read(file);
  const bool is_named_by_folder = file.filename() == "config.json";
  Model model{.name = is_named_by_folder ? name_of_model(fs::absolute(file).parent_path()) : file.stem().string(),
              .architecture = architecture_of(config),
              .ranks = ranks};

  const Multimodal* multimodal = find_in(kMultimodals, model.architecture);
  const Config given = multimodal != nullptr && config.has("text_config") ? config.section("text_config") : config;
  for (const Config& level : {config, given}) refuse_quantised(level);
  if (fs::exists(file.parent_path() / "hf_quant_config.json", error))
    config.fail("the model is quantised (hf_quant_config.json lies beside it), and thinmm packs only BF16 weights");
  std::string decoder_name = model.architecture;
  if (multimodal != nullptr) {
    decoder_name = given.text_or("model_type", std::string(multimodal->model_type));
    if (decoder_name == multimodal->model_type) decoder_name = multimodal->usual_decoder;
  }
  const Decoder& decoder = decoder_named(decoder_name, config);
  if (!require_bf16(config) && !require_bf16(given))
    model.notes.emplace_back("the config names no type; BF16 is assumed");

  const Config text = given.with_defaults_of(std::string(decoder.model_type));
  const std::int64_t hidden = text.size("hidden_size");
  const std::int64_t vocabulary = text.size(decoder.vocabulary_key);
  Rank rank(config, ranks);
  for (std::int64_t index = 0; index < text.size(decoder.blocks_key, kMaxRepeats); ++index)
    decoder.add_block(rank, text, index);
  rank.head(vocabulary, hidden, config.flag_or("tie_word_embeddings", text.flag_or("tie_word_embeddings", false)));
  rank.embedding("embedding", vocabulary, hidden);
  if (multimodal != nullptr) multimodal->add_towers(rank, config, hidden);

  model.parts = rank.parts();
  number_namesakes(model.parts);
  apply_rules(model.parts);
  return model;
}

}  // namespace thinmm::reference::model
