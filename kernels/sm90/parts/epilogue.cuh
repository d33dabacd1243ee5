// What makes outputs of finished sums. A kernel's epilogue adds its partial sums and moves the results; it leaves all
// the rest to a policy.
#pragma once

#include <cuda_bf16.h>

#include <concepts>

#include "format/bf16.hpp"
#include "sm90/parts/decode.cuh"
#include "sm90/parts/output.cuh"

namespace thinmm::sm90 {

template <class T>
concept EpiloguePolicy = requires(const Params& p, const Place& place, int token, int pair, float2 sums) {
  // Whether a pair is the terms of one sum. They may then be folded into the first at any time.
  { T::folds(p) } -> std::same_as<bool>;
  // Whether finish() changes anything.
  { T::finishes(p) } -> std::same_as<bool>;
  // What finish() needs from memory, whatever the token. The previous kernel may have written it.
  T::prefetch(p, place, pair);
  { T::finish(sums, T::fetch(p, place, pair)) } -> std::same_as<float2>;
  // A finished pair's four bytes of y where Output::by_tiles holds, and its store where that does not.
  { T::word_of(sums, T::folds(p)) } -> std::same_as<u32>;
  T::store_anywhere(p, place, token, pair, sums);
};

// Adds hi and lo, then the bias, and rounds once.
struct Projection {
  static THINMM_DEVICE bool folds(const Params& p) { return p.out.pairs; }
  static THINMM_DEVICE bool finishes(const Params& p) { return p.out.bias != nullptr; }

  static THINMM_DEVICE void prefetch(const Params& p, const Place& place, int pair) {
    if (!finishes(p)) return;
    const Columns columns(p, place);
    if (columns.has(columns.of_pair(pair))) prefetch_line(p.out.bias + columns.of_pair(pair) * p.out.element_bytes());
  }

  static THINMM_DEVICE float2 fetch(const Params& p, const Place& place, int pair) {
    if (!finishes(p)) return {};
    const Columns columns(p, place);
    const auto bias = [&](int column) {
      if (!columns.has(column)) return 0.0F;
      return p.out.f32 ? reinterpret_cast<const float*>(p.out.bias)[column]
                       : format::to_float(reinterpret_cast<const std::uint16_t*>(p.out.bias)[column]);
    };
    return {bias(columns.of_pair(pair)), folds(p) ? 0.0F : bias(columns.of_pair(pair) + 1)};
  }

  static THINMM_DEVICE float2 finish(float2 sums, float2 bias) { return {sums.x + bias.x, sums.y + bias.y}; }

  static THINMM_DEVICE u32 word_of(float2 values, bool is_folded) {
    const u32 rounded = rounded_pair(values.x, values.y);
    return is_folded ? __float_as_uint(values.x) : rounded;
  }

  static THINMM_DEVICE void store_anywhere(const Params& p, const Place& place, int token, int pair, float2 values) {
    if (token >= place.tokens) return;
    const Columns columns(p, place);
    char* const row = p.out.y + (place.first_token + token) * p.out.pitch;
    const auto store = [&](int column, float value) {
      if (!columns.has(column)) return;
      if (p.out.f32) {
        reinterpret_cast<float*>(row)[column] = value;
      } else {
        reinterpret_cast<__nv_bfloat16*>(row)[column] = __float2bfloat16_rn(value);
      }
    };
    store(columns.of_pair(pair), values.x);
    if (!folds(p)) store(columns.of_pair(pair) + 1, values.y);
  }
};

THINMM_DEVICE void add(float2& sum, float2 part) { sum = {sum.x + part.x, sum.y + part.y}; }
THINMM_DEVICE void add(float4& sum, float4 part) {
  sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
}

// A block is a pair's sums for two tokens, or only one sum for each once they are folded.
THINMM_DEVICE float2 folded(float4 block) { return {block.x + block.y, block.z + block.w}; }
THINMM_DEVICE float2 of_token(float4 block, int second) {
  return second != 0 ? float2{block.z, block.w} : float2{block.x, block.y};
}
THINMM_DEVICE float2 of_token(float2 block, int second) { return {second != 0 ? block.y : block.x, 0}; }

template <EpiloguePolicy Policy, class Block>
THINMM_DEVICE Block finished(Block block, const auto& fetched) {
  const float2 first = Policy::finish(of_token(block, 0), fetched);
  const float2 second = Policy::finish(of_token(block, 1), fetched);
  if constexpr (std::same_as<Block, float4>) {
    return {first.x, first.y, second.x, second.y};
  } else {
    return {first.x, second.x};
  }
}

}  // namespace thinmm::sm90
