#include "reference/model/towers.hpp"

namespace thinmm::reference::model {
namespace {

constexpr std::int64_t kColours = 3;
constexpr std::int64_t kMostFactor = 1024;  // of sizes that are multiplied with several others

std::int64_t square_of(std::int64_t side) { return side * side; }

std::int64_t small_size_or(const Config& config, const std::string& key, std::int64_t otherwise) {
  return config.has(key) ? config.size(key, kMostFactor) : otherwise;
}

std::int64_t patch_of(const Config& vision) { return kColours * square_of(vision.size("patch_size", kMostFactor)); }

std::int64_t patches_in_image(const Config& vision) {
  return square_of(vision.size("image_size") / vision.size("patch_size"));
}

Config begin_vision(Rank& rank, const Config& config, const std::string& model_type) {
  rank.begin_tower("vision");
  return config.section("vision_config").with_defaults_of(model_type);
}

struct Encoder {
  std::int64_t blocks = 0;
  std::int64_t hidden = 0;
  std::int64_t heads = 0;
  std::int64_t inner = 0;
  bool gated = false;
};

Encoder encoder_of(const Config& vision, bool gated) {
  return {vision.size("num_hidden_layers", kMaxRepeats), vision.size("hidden_size"), vision.size("num_attention_heads"),
          vision.size("intermediate_size"), gated};
}

void add_encoder(Rank& rank, const Encoder& sizes) {
  for (std::int64_t block = 0; block < sizes.blocks; ++block) {
    rank.attention({sizes.hidden, sizes.heads, sizes.heads, sizes.hidden / sizes.heads});
    if (sizes.gated) {
      rank.gated_mlp("", sizes.hidden, sizes.inner);
    } else {
      rank.plain_mlp("", sizes.hidden, sizes.inner, sizes.hidden);
    }
  }
}

// Each merger makes one token of neighbouring patches.
void add_qwen_encoder(Rank& rank, const Config& vision, Encoder sizes, std::int64_t out, std::int64_t mergers) {
  sizes.blocks = vision.size("depth", kMaxRepeats);
  sizes.heads = vision.size("num_heads");
  rank.table("patches", sizes.hidden, small_size_or(vision, "temporal_patch_size", 2) * patch_of(vision),
             kNoLinearLayer);
  add_encoder(rank, sizes);
  const std::int64_t merged = sizes.hidden * square_of(small_size_or(vision, "spatial_merge_size", 2));
  for (std::int64_t merger = 0; merger < mergers; ++merger) rank.plain_mlp("merger_", merged, merged, out);
}

void add_qwen3_encoder(Rank& rank, const Config& config, std::int64_t usual_taps) {
  const Config vision = begin_vision(rank, config, "qwen3_vl_vision");
  const char* const key = "deepstack_visual_indexes";
  const std::int64_t taps = vision.has(key) ? std::ssize(vision.integers(key)) : usual_taps;
  const std::int64_t hidden = vision.size("hidden_size");
  rank.table("positions", vision.size("num_position_embeddings"), hidden, kEmbedding);
  add_qwen_encoder(rank, vision, {.hidden = hidden, .inner = vision.size("intermediate_size")},
                   vision.size("out_hidden_size"), 1 + taps);
}

// Every rank holds all of Gemma 4's towers, and nothing in them is merged.
void add_gemma4_vision(Rank& rank, const Config& config, std::int64_t text_hidden) {
  const Config vision = begin_vision(rank, config, "gemma4_vision");
  const Encoder sizes = encoder_of(vision, true);
  const std::int64_t queries = sizes.heads * vision.size("head_dim");
  rank.table("positions", 2 * vision.size("position_embedding_size"), sizes.hidden, kEmbedding);
  rank.matrix("patches", sizes.hidden, patch_of(vision));
  for (std::int64_t block = 0; block < sizes.blocks; ++block) {
    rank.matrix("q", queries, sizes.hidden);
    for (const char* name : {"k", "v"})
      rank.matrix(name, vision.size("num_key_value_heads") * vision.size("head_dim"), sizes.hidden);
    rank.matrix("o", sizes.hidden, queries);
    for (const char* name : {"gate", "up"}) rank.matrix(name, sizes.inner, sizes.hidden);
    rank.matrix("down", sizes.hidden, sizes.inner);
  }
  rank.matrix("projector", text_hidden, sizes.hidden);
}

void add_gemma4_audio(Rank& rank, const Config& config, std::int64_t text_hidden) {
  constexpr std::int64_t kSubsampledFeatures = 1024;
  rank.begin_tower("audio");
  const Config audio = config.section("audio_config").with_defaults_of("gemma4_audio");
  const std::int64_t hidden = audio.size("hidden_size");
  rank.matrix("input", hidden, kSubsampledFeatures);
  for (std::int64_t block = 0; block < audio.size("num_hidden_layers", kMaxRepeats); ++block) {
    for (const char* name : {"q", "k", "v", "relative_k", "o", "conv_o"}) rank.matrix(name, hidden, hidden);
    rank.matrix("conv_in", 2 * hidden, hidden);
    for (int half = 0; half < 2; ++half) {
      rank.matrix("up", 4 * hidden, hidden);
      rank.matrix("down", hidden, 4 * hidden);
    }
  }
  rank.matrix("output", audio.size("output_proj_dims"), hidden);
  rank.matrix("projector", text_hidden, audio.size("output_proj_dims"));
}

}  // namespace

void add_llama4_towers(Rank& rank, const Config& config, std::int64_t text_hidden) {
  const Config vision = begin_vision(rank, config, "llama4_vision_model");
  const Encoder sizes = encoder_of(vision, false);
  rank.table("positions", patches_in_image(vision) + 1, sizes.hidden, kEmbedding);
  rank.matrix("patches", rank.share(sizes.hidden, vision.quoted("hidden_size")), patch_of(vision));
  add_encoder(rank, sizes);
  rank.plain_mlp("adapter_", sizes.inner, vision.size("projector_input_dim"), vision.size("projector_output_dim"));
  rank.matrix("projector", rank.share(text_hidden, "the hidden size"), vision.size("vision_output_dim"));
}

void add_mistral3_towers(Rank& rank, const Config& config, std::int64_t text_hidden) {
  const Config vision = begin_vision(rank, config, "pixtral");
  const Encoder sizes = encoder_of(vision, true);
  rank.table("patches", sizes.hidden, patch_of(vision), kNoLinearLayer);
  add_encoder(rank, sizes);
  rank.matrix("merger", sizes.hidden, sizes.hidden * square_of(small_size_or(config, "spatial_merge_size", 2)));
  rank.plain_mlp("projector_", sizes.hidden, text_hidden, text_hidden);
}

void add_qwen2_towers(Rank& rank, const Config& config, std::int64_t /*text_hidden*/) {
  const Config vision = begin_vision(rank, config, "qwen2_vl_vision");
  const std::int64_t hidden = vision.size("embed_dim");
  add_qwen_encoder(rank, vision, {.hidden = hidden, .inner = hidden * vision.size("mlp_ratio")},
                   vision.size("hidden_size"), 1);
}

void add_qwen25_towers(Rank& rank, const Config& config, std::int64_t /*text_hidden*/) {
  const Config vision = begin_vision(rank, config, "qwen2_5_vl_vision");
  add_qwen_encoder(rank, vision,
                   {.hidden = vision.size("hidden_size"), .inner = vision.size("intermediate_size"), .gated = true},
                   vision.size("out_hidden_size"), 1);
}

void add_qwen3_towers(Rank& rank, const Config& config, std::int64_t /*text_hidden*/) {
  add_qwen3_encoder(rank, config, 3);
}

void add_qwen35_towers(Rank& rank, const Config& config, std::int64_t /*text_hidden*/) {
  add_qwen3_encoder(rank, config, 0);
}

void add_gemma3_towers(Rank& rank, const Config& config, std::int64_t text_hidden) {
  const Config vision = begin_vision(rank, config, "siglip_vision_model");
  const Encoder sizes = encoder_of(vision, false);
  rank.table("patches", sizes.hidden, patch_of(vision), kNoLinearLayer);
  rank.table("positions", patches_in_image(vision), sizes.hidden, kEmbedding);
  add_encoder(rank, sizes);
  rank.table("projector", sizes.hidden, text_hidden, kNoLinearLayer);
}

void add_gemma4_towers(Rank& rank, const Config& config, std::int64_t text_hidden) {
  if (config.has("vision_config")) add_gemma4_vision(rank, config, text_hidden);
  if (config.has("audio_config")) add_gemma4_audio(rank, config, text_hidden);
}

}  // namespace thinmm::reference::model
