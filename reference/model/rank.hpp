// Collects a model's layers as tensor parallelism cuts them for one rank.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "reference/model/config.hpp"
#include "reference/model/part.hpp"

namespace thinmm::reference::model {

struct Attention {
  std::int64_t hidden = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;  // 0 where a layer reads another's keys and values
  std::int64_t head_size = 0;
  bool gated = false;  // each query comes with a gate of its size
};

class Rank {
 public:
  Rank(Config config, std::int64_t ranks) : config_(std::move(config)), ranks_(ranks) {}

  // What follows belongs to an encoder of images or sound, which runs in no decode step.
  void begin_tower(const std::string& name) { tower_ = name + "."; }

  // This rank's part of a size, which the ranks must divide.
  [[nodiscard]] std::int64_t share(std::int64_t size, const std::string& what) const;

  // These three take the rank's own sizes.
  void matrix(const std::string& name, std::int64_t n, std::int64_t k, const std::string& why_left = "");
  void router(std::int64_t experts, std::int64_t hidden, Dtype dtype = Dtype::kBf16);
  // What no step multiplies by.
  void table(const std::string& name, std::int64_t n, std::int64_t k, const std::string& why_left);

  void attention(const Attention& sizes);
  // Its name goes before "gate_up" and "down".
  void gated_mlp(const std::string& name, std::int64_t hidden, std::int64_t inner);
  // Two matrices, from `in` over `inner` to `out`.
  void plain_mlp(const std::string& name, std::int64_t in, std::int64_t inner, std::int64_t out);
  void experts(std::int64_t hidden, Experts experts, const std::string& why_left = "");
  void embedding(const std::string& name, std::int64_t vocabulary, std::int64_t hidden);
  void head(std::int64_t vocabulary, std::int64_t hidden, bool tied);

  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }

 private:
  [[nodiscard]] std::int64_t vocabulary_share(std::int64_t vocabulary) const;
  void add(Part part);

  Config config_;
  std::int64_t ranks_;
  std::string tower_;
  std::vector<Part> parts_;
};

}  // namespace thinmm::reference::model
