// wgmma on packed weights. A warpgroup decodes 64 rows into registers, which are the A operand; x is B.
//
// A stage is 128 columns: x as two swizzled halves of [token][64 columns], then the CTA's tiles.
#pragma once

#include "sm90/decode.cuh"
#include "sm90/pipeline.cuh"

namespace thinmm::sm90 {

// A turn's escape slots. They lie outside the stages, whose size is then a multiple of the swizzle's 1024 bytes without
// padding. The address is `bias + walk.full() * factor`, so that a loop needs no count of its own for them.
struct EscapeSlots {
  u32 factor;
  u32 bias;

  THINMM_DEVICE EscapeSlots(const Tiling& tiling, u32 base)
      : factor(tiling.cta_tiles * kSlotsBytes / kBarrierBytes),
        bias(base + tiling.slots_at - RingWalk::first_full(tiling, base) * factor) {}

  [[nodiscard]] THINMM_DEVICE u32 at(const RingWalk& walk) const { return bias + walk.full() * factor; }
};

struct PackedLoader {
  const Params& p;
  const Place& place;
  const CUtensorMap& x_map;
  EscapeSlots slots{p.tiling, uniform(shared_base())};

  [[nodiscard]] THINMM_DEVICE u32 first_tile(u32 step) const { return step * p.row_tiles + place.first_tile; }

  THINMM_DEVICE void prefetch_weights(u32 step) const {
    prefetch_bulk(p.tiles + first_tile(step), p.tiling.cta_tiles * kTileBytes);
    prefetch_bulk(p.slots + first_tile(step), p.tiling.cta_tiles * kSlotsBytes);
  }

  THINMM_DEVICE void load_weights(u32 step, const RingWalk& walk) const {
    const u32 tiles = p.tiling.cta_tiles;
    arrive_expecting(walk.full(), p.tiling.w_load_bytes);
    copy_bulk(walk.stage() + p.tiling.x_bytes, p.tiles + first_tile(step), tiles * kTileBytes, walk.full(),
              p.hints.evict != 0);
    copy_bulk(slots.at(walk), p.slots + first_tile(step), tiles * kSlotsBytes, walk.full(), false);
  }

  THINMM_DEVICE void load_x(u32 step, const RingWalk& walk) const {
    arrive_expecting(walk.full(), p.tiling.x_load_bytes);
#pragma unroll
    for (u32 half = 0; half < 2; ++half) {
      copy_box(walk.stage() + half * p.tiling.x_bytes / 2, x_map, (step * 2 + half) * dispatch::kSwizzleColumns,
               place.first_token, walk.full());
    }
  }
};

template <int kTokens>
class PackedSums {
 public:
  // Every thread reads the stage, so every thread releases it.
  static constexpr u32 kReleases = dispatch::kWarpgroup;
  // These two widths fill the registers that their launch bounds leave them.
  static constexpr bool kHasSpareRegisters = kTokens != 64 && kTokens != 128;

  THINMM_DEVICE PackedSums(const Params& p, const Place& place, const Consumer& consumer)
      : p_(p), lane_(kept(consumer.lane)), live_tiles_(static_cast<int>(p.tiling.cta_tiles - consumer.warp * 2)) {
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      // A warp without its tiles still takes part in wgmma. It decodes bytes of x instead, and those sums are dropped.
      const bool live = tile < live_tiles_;
      const u32 index = live ? consumer.warp * 2 + tile : 0;
      tiles_at_[tile] = kept((live ? 2 * kHalfBytes + index * kTileBytes : 0) + lane_ * 16);
      scales_[tile] = load_early(p.scales + ((place.first_tile + index) * format::kTileRows + lane_ / 4));
    }
  }

  THINMM_DEVICE void multiply(const Consumer& consumer) {
    const bool has_slot = kept(static_cast<int>(lane_ / format::kSlots) < min(2, live_tiles_) ? 1 : 0) != 0;
    EscapeSlots slots(p_.tiling, consumer.base);
    slots.bias = kept(slots.bias + consumer.warp * 2 * kSlotsBytes + lane_ * 4);
    const Operands x_operands(consumer.base, 0);
    consumer.for_each_stage(p_, [&](const RingWalk& walk) {
      const u32 stage = walk.stage();
      const u32 escape = has_slot ? shared<u32>(slots.at(walk)) : 0;
      LaneWeights weights[2];
      weights[0].load(stage + tiles_at_[0]);
      weights[1].load(stage + tiles_at_[1]);
      const bool has_escapes = __any_sync(kAllLanes, escape != 0);
      // The second half is decoded while the tensor cores work on the first.
      u32 operands[2][kHalfRegisters];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        decode_half(weights, half, operands[half]);
        if (has_escapes) patch_escapes(escape, half, stage + tiles_at_[0], operands[half]);
        pin(operands[half]);
        wgmma_begin();

#pragma unroll
        for (int step = 0; step < 4; ++step)
          wgmma(sums_, operands[half] + step * 4, x_operands.in(stage, half * kHalfBytes + step * kStepBytes));
        wgmma_commit();
      }
      fence_before_refill();
      wgmma_wait<0>();
      arrive(walk.empty());
    });
    pin(sums_);
  }

  // Lane (g, t) holds row g of both tiles, for tokens 2t and 2t + 1 of every eight.
  THINMM_DEVICE void stage(const Consumer& consumer) const {
    if (p_.out.pairs != 0) return stage_pairs(consumer);
    const u32 first_token = lane_ % 4 * 2;
    const u32 first = plane_at(p_, consumer.group, first_token) + (consumer.warp * 16 + lane_ / 4) * 4;
#pragma unroll
    for (int i = 0; i < kTokens / 2; ++i) {
      const int tile = i / 2 % 2;
      const u32 token = i / 4 * 8 + i % 2;
      if (tile < live_tiles_) shared<float>(first + token * p_.out.pitch + tile * format::kTileRows * 4) = sums_[i];
    }
  }

 private:
  static constexpr u32 kHalfBytes = kTokens * 128;
  static constexpr int kHalfRegisters = 16;  // [8 columns][tile]

  THINMM_DEVICE void decode_half(const LaneWeights (&weights)[2], int half, u32 (&operand)[kHalfRegisters]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int tile = i % 2;
      u32 pairs[4];
      weights[tile].decode(half * 2 + i / 2, scales_[tile], pairs);
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) operand[(i / 2 * 4 + pair) * 2 + tile] = pairs[pair];
    }
  }

  // A register cannot be indexed, so the operand makes a round trip through the warp's own tiles, which it has read
  // by now, and the lanes that hold the slots overwrite the escaped weights on the way. A last tile without a
  // neighbour is followed by the stage's padding.
  THINMM_DEVICE void patch_escapes(u32 slot, u32 half, u32 own_words, u32 (&operand)[kHalfRegisters]) const {
    const bool applies = format::is_link(slot) || (slot != 0 && format::escape_column(slot) / 64 == half);
    if (!__any_sync(kAllLanes, applies)) return;
    constexpr u32 kPlaneBytes = format::kLanes * sizeof(uint4);
    const auto overwrite = [&](u32 escape) {
      const u32 column = format::escape_column(escape);
      const u32 owner = format::escape_row(escape) * 4 + column / 2 % 4;
      const u32 within = column / 8 % 2 * 8 + lane_ / format::kSlots * 4 + column % 2 * 2;
      if (column / 64 != half) return;
      shared<std::uint16_t>(own_words + (owner - lane_) * 16 + column % 64 / 16 * kPlaneBytes + within) =
          format::escape_bits(escape);
    };
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kHalfRegisters; i += 4) {
      shared<uint4>(own_words + i / 4 * kPlaneBytes) = {operand[i], operand[i + 1], operand[i + 2], operand[i + 3]};
    }
    __syncwarp();
    if (format::is_link(slot)) {
      for (const u32* more = p_.spill[format::link_group(slot)].word; __ldg(more) != 0; ++more) overwrite(__ldg(more));
    } else if (slot != 0) {
      overwrite(slot);
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kHalfRegisters; i += 4) {
      const uint4 words = shared<uint4>(own_words + i / 4 * kPlaneBytes);
      operand[i] = words.x;
      operand[i + 1] = words.y;
      operand[i + 2] = words.z;
      operand[i + 3] = words.w;
    }
  }

  // Hi and lo lie in neighbouring lanes' rows. The lane of hi finishes the even token and that of lo the odd one.
  THINMM_DEVICE void stage_pairs(const Consumer& consumer) const {
    const u32 odd = lane_ / 4 % 2;
    const u32 first = plane_at(p_, consumer.group, lane_ % 4 * 2 + odd) + (consumer.warp * 8 + lane_ / 8) * 4;
#pragma unroll
    for (int i = 0; i < kTokens / 2; i += 2) {
      const int tile = i / 2 % 2;
      const float other = __shfl_xor_sync(kAllLanes, odd != 0 ? sums_[i] : sums_[i + 1], 4);
      const float sum = (odd != 0 ? sums_[i + 1] : sums_[i]) + other;
      if (tile < live_tiles_) shared<float>(first + i / 4 * 8 * p_.out.pitch + tile * format::kTileRows * 2) = sum;
    }
  }

  const Params& p_;
  u32 lane_;
  int live_tiles_;
  u32 tiles_at_[2] = {};
  u32 scales_[2] = {};
  float sums_[kTokens / 2] = {};
};

template <int kTokens>
__global__ void __launch_bounds__(dispatch::kMaxThreads<dispatch::Kernel::kPacked, kTokens>, 1)
    packed_kernel(const __grid_constant__ Params p, const __grid_constant__ CUtensorMap x_map) {
  const Place place = Place::interleaved(p);
  if (place.has_rows(p)) run_pipeline<PackedSums<kTokens>>(p, place, PackedLoader{p, place, x_map});
}

}  // namespace thinmm::sm90
