#include "reference/model/blocks.hpp"

#include <algorithm>
#include <charconv>

namespace thinmm::reference::model {
namespace {

std::int64_t hidden_of(const Config& text) { return text.size("hidden_size"); }

Attention attention_of(const Config& text) {
  const std::int64_t heads = text.size("num_attention_heads");
  return {.hidden = hidden_of(text),
          .heads = heads,
          .kv_heads = text.has("num_key_value_heads") ? text.size("num_key_value_heads") : heads,
          .head_size = text.has("head_dim") ? text.size("head_dim") : hidden_of(text) / heads};
}

// Without a list of types, every `period`th block has full attention.
bool has_full_attention(const Config& text, std::int64_t index, std::int64_t period) {
  if (!text.has("layer_types")) return (index + 1) % period == 0;
  const std::vector<std::string> types = text.words("layer_types");
  if (index >= std::ssize(types))
    text.fail(text.quoted("layer_types") + " has fewer entries than the model has layers");
  return types[index] == "full_attention";
}

// Transformers saves the number of experts under another name than it was given.
Experts experts_of(const Config& text, const std::string& count_key, const std::string& inner_key,
                   const std::string& top_k_key = "num_experts_per_tok") {
  const std::int64_t count = text.size(text.has("num_local_experts") ? "num_local_experts" : count_key);
  return {.count = count, .inner = text.size(inner_key), .top_k = text.size(top_k_key, count)};
}

void add_experts(Rank& rank, const Config& text, const Experts& experts, Dtype router = Dtype::kBf16,
                 const std::string& why_left = "") {
  rank.router(experts.count, hidden_of(text), router);
  rank.experts(hidden_of(text), experts, why_left);
}

void add_dense_mlp(Rank& rank, const Config& text) {
  rank.gated_mlp("", hidden_of(text), text.size("intermediate_size"));
}

void add_qwen_mixture(Rank& rank, const Config& text, std::int64_t index) {
  const std::int64_t step = text.has("decoder_sparse_step") ? text.size("decoder_sparse_step") : 1;
  if ((index + 1) % step != 0 || std::ranges::count(text.integers("mlp_only_layers"), index) > 0) {
    add_dense_mlp(rank, text);
    return;
  }
  add_experts(rank, text, experts_of(text, "num_experts", "moe_intermediate_size"));
  if (const std::int64_t shared = text.size_or("shared_expert_intermediate_size", 0); shared > 0) {
    rank.gated_mlp("shared_", hidden_of(text), shared);
    rank.matrix("shared_gate", 1, hidden_of(text));
  }
}

// Gated attention in some blocks, and a gated delta rule in the others.
void add_qwen_mixer(Rank& rank, const Config& text, std::int64_t index) {
  if (has_full_attention(text, index, text.has("full_attention_interval") ? text.size("full_attention_interval") : 4)) {
    Attention attention = attention_of(text);
    attention.gated = text.flag_or("attn_output_gate", true);
    rank.attention(attention);
    return;
  }
  const auto heads = [&](const char* key) { return rank.share(text.size(key), text.quoted(key)); };
  const std::int64_t keys = heads("linear_num_key_heads") * text.size("linear_key_head_dim");
  const std::int64_t values = heads("linear_num_value_heads") * text.size("linear_value_head_dim");
  rank.matrix("delta_qkvz", 2 * (keys + values), hidden_of(text));
  rank.matrix("delta_ba", 2 * heads("linear_num_value_heads"), hidden_of(text));
  rank.table("delta_conv", (2 * keys) + values, text.size("linear_conv_kernel_dim"), kReadDirectly);
  rank.matrix("delta_o", hidden_of(text), values);
}

void add_glm_mixture(Rank& rank, const Config& text, std::int64_t index) {
  const std::int64_t step = text.has("moe_layer_freq") ? text.size("moe_layer_freq") : 1;
  if (index < text.size_or("first_k_dense_replace", 1) || index % step != 0) {
    add_dense_mlp(rank, text);
    return;
  }
  const Experts experts = experts_of(text, "n_routed_experts", "moe_intermediate_size");
  add_experts(rank, text, experts, Dtype::kF32);
  if (const std::int64_t shared = text.size_or("n_shared_experts", 0); shared > 0)
    rank.gated_mlp("shared_", hidden_of(text), shared * experts.inner);
}

void add_latent_attention(Rank& rank, const Config& text) {
  constexpr std::int64_t kFusedQueryK = 2048;  // the engines have a kernel for that, with as many rows or twice as many
  const std::int64_t heads = rank.share(text.size("num_attention_heads"), "the number of attention heads");
  const std::int64_t plain = text.size("qk_nope_head_dim");
  const std::int64_t rotated = text.size("qk_rope_head_dim");
  const std::int64_t latent = text.size("kv_lora_rank");
  const std::int64_t queries = heads * (plain + rotated);
  if (const std::int64_t low = text.size_or("q_lora_rank", 0); low > 0) {
    const bool is_fused = low == kFusedQueryK && (queries == low || queries == 2 * low);
    rank.matrix("qkv_a", low + latent + rotated, hidden_of(text), kReadDirectly);
    rank.matrix("q_b", queries, low, is_fused ? kReadDirectly : "");
  } else {
    rank.matrix("q", queries, hidden_of(text));
    rank.matrix("kv_a", latent + rotated, hidden_of(text));
  }
  rank.matrix("kv_b", heads * (plain + text.size("v_head_dim")), latent, kReadDirectly);
  rank.matrix("o", hidden_of(text), heads * text.size("v_head_dim"));
}

// Newer files list the blocks whose attention differs, and older ones give the sizes of the global blocks.
Attention gemma4_attention_of(const Config& text, std::int64_t index) {
  constexpr std::int64_t kPeriod = 6;
  Attention attention = attention_of(text);
  const Config differing = text.section("per_layer_config");
  for (const std::string& key : differing.keys()) {
    std::int64_t number = -1;
    std::from_chars(key.data(), key.data() + key.size(), number);
    if (number != index) continue;
    attention.head_size = differing.section(key).size_or("head_dim", attention.head_size);
    attention.kv_heads = differing.section(key).size_or("num_key_value_heads", attention.kv_heads);
  }
  const bool is_global = has_full_attention(text, index, kPeriod) || index + 1 == text.size("num_hidden_layers");
  if (text.has("per_layer_config") || !is_global) return attention;
  attention.head_size = text.size("global_head_dim");
  if (text.flag_or("attention_k_eq_v", false))
    attention.kv_heads = text.size_or("num_global_key_value_heads", attention.kv_heads);
  return attention;
}

}  // namespace

void add_llama_block(Rank& rank, const Config& text, std::int64_t /*index*/) {
  rank.attention(attention_of(text));
  add_dense_mlp(rank, text);
}

void add_llama4_block(Rank& rank, const Config& text, std::int64_t index) {
  rank.attention(attention_of(text));
  const std::int64_t step = text.size_or("interleave_moe_layer_step", 1);
  if (step == 0 || (index + 1) % step != 0) {
    rank.gated_mlp("", hidden_of(text), text.size("intermediate_size_mlp"));
    return;
  }
  const Experts experts = experts_of(text, "num_local_experts", "intermediate_size");
  add_experts(rank, text, experts, Dtype::kBf16, "the router's weights apply to the input");
  rank.gated_mlp("shared_", hidden_of(text), experts.inner);
}

void add_phi_block(Rank& rank, const Config& text, std::int64_t /*index*/) {
  rank.attention(attention_of(text));
  rank.plain_mlp("", hidden_of(text), text.size("intermediate_size"), hidden_of(text));
}

void add_mixtral_block(Rank& rank, const Config& text, std::int64_t /*index*/) {
  rank.attention(attention_of(text));
  add_experts(rank, text, experts_of(text, "num_local_experts", "intermediate_size"));
}

void add_qwen_moe_block(Rank& rank, const Config& text, std::int64_t index) {
  rank.attention(attention_of(text));
  add_qwen_mixture(rank, text, index);
}

void add_qwen_hybrid_block(Rank& rank, const Config& text, std::int64_t index) {
  add_qwen_mixer(rank, text, index);
  add_dense_mlp(rank, text);
}

void add_qwen_hybrid_moe_block(Rank& rank, const Config& text, std::int64_t index) {
  add_qwen_mixer(rank, text, index);
  add_qwen_mixture(rank, text, index);
}

void add_gemma4_block(Rank& rank, const Config& text, std::int64_t index) {
  const std::int64_t hidden = hidden_of(text);
  const std::int64_t blocks = text.size("num_hidden_layers");
  const std::int64_t own_inputs = text.size_or("hidden_size_per_layer_input", 0);
  if (index == 0 && own_inputs > 0) {
    rank.embedding("inputs_embedding", text.size("vocab_size_per_layer_input"), blocks * own_inputs);
    rank.matrix("inputs", rank.share(blocks * own_inputs, "the size of the blocks' own inputs"), hidden);
  }
  const bool shares_kv = index >= blocks - text.size_or("num_kv_shared_layers", 0);
  Attention attention = gemma4_attention_of(text, index);
  if (shares_kv) attention.kv_heads = 0;
  rank.attention(attention);
  const bool is_wide = shares_kv && text.flag_or("use_double_wide_mlp", false);
  rank.gated_mlp("", hidden, (is_wide ? 2 : 1) * text.size("intermediate_size"));
  if (text.flag_or("enable_moe_block", false)) {
    Experts experts = experts_of(text, "num_experts", "moe_intermediate_size", "top_k_experts");
    experts.activation = Activation::kGeluTanh;
    add_experts(rank, text, experts);
  }
  if (own_inputs == 0) return;
  rank.matrix("input_gate", own_inputs, hidden);
  rank.matrix("input_o", hidden, own_inputs);
}

void add_chatglm_block(Rank& rank, const Config& text, std::int64_t /*index*/) {
  Attention attention = attention_of(text);
  if (text.flag_or("multi_query_attention", false)) attention.kv_heads = text.size("multi_query_group_num");
  rank.attention(attention);
  rank.gated_mlp("", hidden_of(text), text.size("ffn_hidden_size"));
}

void add_glm_moe_block(Rank& rank, const Config& text, std::int64_t index) {
  rank.attention(attention_of(text));
  add_glm_mixture(rank, text, index);
}

void add_glm_latent_block(Rank& rank, const Config& text, std::int64_t index) {
  add_latent_attention(rank, text);
  add_glm_mixture(rank, text, index);
}

}  // namespace thinmm::reference::model
