#include "reference/model/rank.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace thinmm::reference::model {

std::int64_t Rank::share(std::int64_t size, const std::string& what) const {
  if (size % ranks_ != 0) config_.fail(fmt::format("--tp {} does not divide {}, which is {}", ranks_, what, size));
  return size / ranks_;
}

void Rank::matrix(const std::string& name, std::int64_t n, std::int64_t k, const std::string& why_left) {
  add({.layer = {.name = name, .n = n, .k = k}, .why_left = why_left});
}

void Rank::router(std::int64_t experts, std::int64_t hidden, Dtype dtype) {
  add({.layer = {.name = "router", .n = experts, .k = hidden, .dtype = dtype}, .why_left = kReadDirectly});
}

void Rank::table(const std::string& name, std::int64_t n, std::int64_t k, const std::string& why_left) {
  add({.layer = {.name = name, .n = n, .k = k}, .why_left = why_left, .in_step = false});
}

void Rank::attention(const Attention& sizes) {
  const std::int64_t queries = share(sizes.heads, "the number of " + tower_ + "attention heads") * sizes.head_size;
  std::int64_t kv_heads = std::min<std::int64_t>(sizes.kv_heads, 1);  // ranks beyond the heads hold copies
  if (kv_heads > 0 && ranks_ % sizes.kv_heads != 0) kv_heads = share(sizes.kv_heads, "the number of key-value heads");
  matrix(kv_heads > 0 ? "qkv" : "q", ((sizes.gated ? 2 : 1) * queries) + (2 * kv_heads * sizes.head_size),
         sizes.hidden);
  matrix("o", sizes.hidden, queries);
}

void Rank::gated_mlp(const std::string& name, std::int64_t hidden, std::int64_t inner) {
  const std::int64_t own = share(inner, "the inner size of " + tower_ + name + "gate_up");
  matrix(name + "gate_up", 2 * own, hidden);
  matrix(name + "down", hidden, own);
}

void Rank::plain_mlp(const std::string& name, std::int64_t in, std::int64_t inner, std::int64_t out) {
  const std::int64_t own = share(inner, "the inner size of " + tower_ + name + "up");
  matrix(name + "up", own, in);
  matrix(name + "down", out, own);
}

void Rank::experts(std::int64_t hidden, Experts experts, const std::string& why_left) {
  experts.inner = share(experts.inner, "the inner size of an expert");
  add({.layer = {.name = "experts", .n = hidden, .k = hidden, .experts = experts}, .why_left = why_left});
}

std::int64_t Rank::vocabulary_share(std::int64_t vocabulary) const {
  constexpr std::int64_t kPadding = 64;
  return share((vocabulary + kPadding - 1) / kPadding * kPadding, "the padded vocabulary");
}

void Rank::embedding(const std::string& name, std::int64_t vocabulary, std::int64_t hidden) {
  table(name, vocabulary_share(vocabulary), hidden, kEmbedding);
}

void Rank::head(std::int64_t vocabulary, std::int64_t hidden, bool tied) {
  add({.layer = {.name = "head", .n = vocabulary_share(vocabulary), .k = hidden},
       .why_left = tied ? "tied to the embedding" : "",
       .tied = tied});
}

void Rank::add(Part part) {
  // Far beyond any model, and low enough that no sum of bytes overflows.
  constexpr double kMostWeights = 0x1p38;
  Layer& layer = part.layer;
  layer.name = tower_ + layer.name;
  part.in_step = part.in_step && tower_.empty();
  const std::int64_t rows = layer.experts ? stored_rows(*layer.experts) : layer.n;
  if (std::min(rows, layer.k) < 1 || std::max(layer.n, layer.k) > kMaxExtent ||
      static_cast<double>(rows) * static_cast<double>(layer.k) > kMostWeights) {
    config_.fail(fmt::format("its sizes make {} a matrix of {} x {}; the limits are 1 to {} a side and 2^38 weights",
                             layer.name, rows, layer.k, kMaxExtent));
  }
  const auto same = std::ranges::find_if(parts_, [&](const Part& other) {
    return std::tie(other.layer.name, other.layer.n, other.layer.k, other.layer.experts) ==
           std::tie(layer.name, layer.n, layer.k, layer.experts);
  });
  if (same == parts_.end()) {
    parts_.push_back(std::move(part));
  } else {
    ++same->layer.count;
  }
}

}  // namespace thinmm::reference::model
