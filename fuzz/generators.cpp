#include "fuzz/generators.hpp"

#include <algorithm>
#include <string>
#include <vector>

namespace thinmm::fuzz::gen {
namespace {

using reference::Dtype;
using reference::Layout;

// The draw_ functions run inside rc::gen::exec, where * takes a value from a generator.

std::int64_t draw_from(std::vector<std::int64_t> values) { return *rc::gen::elementOf(std::move(values)); }

// From 1 to max; RapidCheck's size lets the number of tiles grow during a run.
std::int64_t draw_extent(std::int64_t max, bool often_whole_tiles) {
  if (*one_in(8)) return *between(1, max);
  const std::int64_t tile = draw_from({1, 8, 8, 16, 32, 64, 64, 128, 128, 256, 512});
  const std::int64_t tiles = *rc::gen::inRange<std::int64_t>(1, std::clamp<std::int64_t>(max / tile, 1, 40) + 1);
  const bool whole = often_whole_tiles ? !*one_in(4) : *one_in(2);
  return std::clamp<std::int64_t>((tile * tiles) + (whole ? 0 : draw_from({-8, -2, -1, -1, 1, 1, 2, 4, 8})), 1, max);
}

// Fast kernels take only multiples of 16 bytes, so most layouts keep to them.
Layout draw_layout() {
  if (*one_in(2)) return {.at_page_end = *one_in(3)};
  if (!*one_in(3)) {
    return {.pad = 8 * draw_from({0, 1, 2, 7, 8, 16, 770}), .offset = 8 * *between(0, 15), .at_page_end = *one_in(4)};
  }
  return {.pad = *between(0, 17), .offset = *between(0, 9), .at_page_end = *one_in(4)};
}

template <typename Family>
Family draw_any_family() {
  return static_cast<Family>(*between(0, static_cast<std::int64_t>(Family::kLast)));
}

Weights draw_shape(const Profile& profile) {
  Weights weights;
  weights.k = draw_extent(profile.on_gpu ? 16384 : 5200, /*often_whole_tiles=*/true);
  weights.n = draw_extent(std::min<std::int64_t>(profile.max_weights() / weights.k, 20000), false);
  weights.dtype = *one_in(4) ? Dtype::kF32 : Dtype::kBf16;
  weights.seed = *between(0, 999);
  return weights;
}

Weights draw_layer_or_shape(const Profile& profile) {
  if (profile.layers.empty() || !(profile.layers_only || *one_in(5))) return draw_shape(profile);
  const Weights layer = *rc::gen::elementOf(profile.layers);
  const bool affordable = !profile.is_large(layer) || (profile.on_gpu && *one_in(20));
  return profile.layers_only || affordable ? layer : draw_shape(profile);
}

WeightFamily draw_weight_family(const Profile& profile, const Weights& weights) {
  if (!profile.strict()) return WeightFamily::kNormal;
  // Few families on a large matrix, so that the worker's cache holds their products.
  if (profile.is_large(weights) || profile.traits.workload_only || *one_in(2)) {
    return *one_in(2) ? WeightFamily::kNormal : WeightFamily::kIntegers;
  }
  return draw_any_family<WeightFamily>();
}

Weights draw_weights(const Profile& profile) {
  Weights weights = draw_layer_or_shape(profile);
  weights.family = draw_weight_family(profile, weights);
  if (profile.traits.workload_only) return weights;
  if (*one_in(3)) weights.layout = draw_layout();
  if (profile.traits.no_flags) return weights;
  weights.y_f32 = weights.dtype == Dtype::kBf16 && *one_in(5);
  weights.compact = *one_in(5);
  // Subnormal results round differently at another scale, which invariance would count against the kernel.
  weights.batch_invariant = weights.family != WeightFamily::kTiny && *one_in(8);
  if (profile.traits.ours && !*one_in(3)) weights.route = "#" + std::to_string(*between(0, 9999));
  return weights;
}

// Any M up to a prefill's, as far as a call stays below about a tenth of a second; small ones more often.
std::int64_t draw_prefill(const Profile& profile, const Weights& weights) {
  const std::int64_t row_cost = (weights.n * weights.k / (profile.on_gpu ? 4096 : 16)) + weights.n + weights.k;
  const std::int64_t affordable = (std::int64_t{1} << (profile.layers_only ? 28U : 24U)) / row_cost;
  return *between(257, std::clamp<std::int64_t>(affordable, 320, reference::kPrefillTokens >> *between(0, 3)));
}

std::int64_t draw_tokens(const Profile& profile, const Weights& weights) {
  if (!profile.token_counts.empty()) return draw_from(profile.token_counts);
  if (*one_in(30)) return draw_prefill(profile, weights);
  if (*one_in(40)) return draw_from({0, 0, 257, 300, 511, 513, 1000});
  if (*one_in(2)) return *between(1, draw_from({4, 8, 16, 32, 32, 64, 128, 256}));
  return draw_from({1, 1, 8, 8, 16, 16, 24, 32, 32, 64, 96, 128, 192, 256}) + draw_from({0, 0, 1});
}

XFamily draw_x_family(const Profile& profile, const Weights& weights) {
  if (!profile.strict()) return *one_in(2) ? XFamily::kNormal : XFamily::kOutliers;
  const XFamily natural = weights.family == WeightFamily::kIntegers ? XFamily::kIntegers : XFamily::kNormal;
  return profile.is_large(weights) || *one_in(2) ? natural : draw_any_family<XFamily>();
}

std::int64_t rows_in_workload(const Profile& profile, const Weights& weights, std::int64_t m) {
  const auto layer = std::ranges::find(profile.workload.layers, weights.layer, &reference::Layer::name);
  return layer == profile.workload.layers.end() ? weights.n : layer->rows_at(m);
}

void draw_slice(Call& call, std::int64_t n) {
  call.first_row = *one_in(3) ? 0 : draw_extent(n, false) % n;
  call.rows = draw_extent(n - call.first_row, false);
}

Call draw_call(const Profile& profile, const Weights& weights) {
  Call call;
  call.m = draw_tokens(profile, weights);
  if (call.m > reference::kDistinctRows) call.shuffle = call.m;
  call.family = draw_x_family(profile, weights);
  call.seed = weights.seed;
  call.first_x = *one_in(2) ? 0 : *between(1, 15);
  if (weights.family == WeightFamily::kTiny) {
    call.scale = static_cast<int>(*between(40, reference::kMaxScale));
  } else if (*one_in(6)) {
    const bool has_subnormals = call.family == XFamily::kTiny || call.family == XFamily::kSpecked;
    call.scale = static_cast<int>(*between(has_subnormals ? 0 : -30, 30));
  }
  if (profile.traits.workload_only) {
    call.m = std::max<std::int64_t>(call.m, 1);
    call.rows = rows_in_workload(profile, weights, call.m);
    call.x.at_page_end = *one_in(4);
    return call;
  }
  // A candidate made for the workload alone may decline all that follows.
  if (profile.layers_only && *one_in(2)) {
    call.rows = rows_in_workload(profile, weights, call.m);
    return call;
  }
  if (*one_in(4)) draw_slice(call, weights.n);
  call.bias = !profile.traits.no_bias && *one_in(4);
  call.full_bias = call.bias && *one_in(2);
  // A long sum that starts from a large bias is truncated by tensor cores beyond the FP32 limit on the whole output.
  call.masked_bias = call.bias && weights.k <= 1024 && *one_in(4);
  call.x = draw_layout();
  call.y = draw_layout();
  if (*one_in(6)) call.y_before = 7.0F;
  call.late_x = profile.on_gpu && *one_in(20);
  call.early_consumer = profile.on_gpu && *one_in(5);
  return call;
}

// A multiple of 8.
std::int64_t draw_expert_extent(std::int64_t max) {
  return (draw_extent(std::max<std::int64_t>(max, 8), true) + 7) / 8 * 8;
}

Layout draw_aligned_layout() {
  const Layout layout = draw_layout();
  return {.pad = layout.pad / 8 * 8, .offset = layout.offset / 8 * 8, .at_page_end = layout.at_page_end};
}

// Tiny values underflow in experts.
template <typename Family>
Family draw_expert_family(const Profile& profile) {
  const Family family = profile.strict() && *one_in(2) ? draw_any_family<Family>() : Family::kNormal;
  return family == Family::kTiny ? Family::kNormal : family;
}

Weights draw_experts(const Profile& profile) {
  // The reference takes ten products for each weight and slot, so an expert is smaller than a projection's W.
  const std::int64_t most_in_matrix = profile.max_weights() / 32;
  reference::Experts experts{.inner = draw_expert_extent(*one_in(6) ? 4200 : most_in_matrix / 64)};
  const std::int64_t hidden = draw_expert_extent(std::min<std::int64_t>(most_in_matrix / experts.inner, 4200));
  const std::int64_t most_experts = profile.max_weights() / (experts.inner * hidden * 2);
  experts.count = draw_extent(std::clamp<std::int64_t>(most_experts, 1, *one_in(8) ? 1024 : 40), false);
  experts.top_k = *one_in(12) ? *between(9, 40) : draw_from({1, 1, 2, 2, 3, 4, 6, 8});
  if (*one_in(3)) experts.activation = draw_any_family<reference::Activation>();
  if (profile.strict() && *one_in(2)) experts.probe = draw_any_family<reference::Probe>();
  Weights weights{.n = hidden, .k = hidden, .family = draw_expert_family<WeightFamily>(profile), .experts = experts};
  weights.seed = *between(0, 999);
  weights.layout.at_page_end = *one_in(3);
  weights.compact = !profile.traits.no_flags && *one_in(3);
  weights.batch_invariant = !profile.traits.no_flags && *one_in(3);  // which also takes other kernels
  return weights;
}

Call draw_experts_call(const Profile& profile, const Weights& weights) {
  Call call{.m = draw_tokens(profile, {.n = 8 * weights.experts->top_k * weights.experts->inner, .k = weights.k}),
            .family = draw_expert_family<XFamily>(profile),
            .seed = weights.seed};
  if (!profile.on_gpu && profile.token_counts.empty() && !*one_in(4)) call.m %= 20;
  call.m = std::min(call.m, reference::kMaxExtent / weights.experts->top_k);
  call.first_x = *one_in(2) ? 0 : *between(1, 300);
  if (*one_in(4)) call.shuffle = *between(1, 9999);
  if (profile.strict() && *one_in(4))
    call.scale = static_cast<int>(*between(reference::kLeastExpertScale, reference::kMaxExpertScale));
  call.x = draw_aligned_layout();
  call.y = draw_aligned_layout();
  if (*one_in(6)) call.y_before = 7.0F;
  call.late_x = profile.on_gpu && *one_in(20);
  call.early_consumer = profile.on_gpu && *one_in(5);
  const auto routing = draw_any_family<reference::Routing>();
  // experts.h leaves open whether a weight of zero hides a NaN.
  const bool open = routing == reference::Routing::kZeroWeights &&
                    (call.family == XFamily::kNonFinite || weights.family == WeightFamily::kNonFinite);
  if (profile.traits.takes(routing) && !open) call.routing = routing;
  return call;
}

reference::Patch draw_patch(const Weights& weights) {
  constexpr std::int64_t kAll = 0xFFFFFFFF;
  reference::Patch patch;
  if (*one_in(10)) {
    patch.rows = weights.stored_rows();
    patch.cols = weights.k;
  } else {
    patch.row = *between(0, weights.stored_rows() - 1);
    patch.col = *between(0, weights.k - 1);
    patch.rows = *one_in(2) ? 1 : draw_extent(std::min<std::int64_t>(weights.n, 70), false);
    patch.cols = *one_in(3) ? 1 : draw_extent(weights.k, false);
  }
  // Zero, the least subnormal and normal BF16, one, the greatest BF16, infinity, and quiet and signalling NaN.
  const std::int64_t special =
      draw_from({0, 0x00010000, 0x00800000, 0x3F800000, 0x7F7F0000, 0x7F800000, 0x7FC00000, 0x7F810000});
  patch.bits = static_cast<std::uint32_t>(*one_in(2) ? special : *between(0, kAll));
  // No bit, the sign, sign and mantissa, those and 4 or 5 bits of the exponent, the exponent, or every bit.
  patch.random_bits =
      static_cast<std::uint32_t>(draw_from({0, 0x80000000, 0x807FFFFF, 0x87FFFFFF, 0x8FFFFFFF, 0x7F800000, kAll}));
  return patch;
}

}  // namespace

rc::Gen<std::int64_t> between(std::int64_t min, std::int64_t max) {
  return rc::gen::resize(rc::kNominalSize, rc::gen::inRange(min, max + 1));
}

rc::Gen<bool> one_in(std::int64_t odds) {
  return rc::gen::map(between(1, odds), [odds](std::int64_t drawn) { return drawn == odds; });
}

rc::Gen<Weights> weights(const Profile& profile) {
  return rc::gen::exec([&profile] { return profile.draws_experts ? draw_experts(profile) : draw_weights(profile); });
}

rc::Gen<Call> call(const Profile& profile, const Weights& weights) {
  return rc::gen::exec([&profile, weights] {
    return weights.experts ? draw_experts_call(profile, weights) : draw_call(profile, weights);
  });
}

rc::Gen<reference::Patch> patch(const Weights& weights) {
  return rc::gen::exec([weights] { return draw_patch(weights); });
}

}  // namespace thinmm::fuzz::gen
