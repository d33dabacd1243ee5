// How the stream kernel's rings are filled. A group of warps has a ring to itself, and refills a slot once it has used
// it.
//
// A stage is 128 columns: x as two swizzled halves of [token][64 columns], then the CTA's tiles, then their slots.
#pragma once

#include "dispatch/configs.hpp"
#include "sm90/decode.cuh"
#include "sm90/place.cuh"

namespace thinmm::sm90 {

// A thread's position in the stream kernel, and its group's ring.
template <int kTokens, int kTiles>
struct StreamRing {
  static constexpr u32 kHalfBytes = kTokens * 128;

  const Params& p;
  const Place& place;
  u32 lane = threadIdx.x;
  u32 warp = threadIdx.y;  // in its group
  u32 group = threadIdx.z;

  [[nodiscard]] THINMM_DEVICE u32 first_step() const { return place.rank * p.tiling.along + group; }
  [[nodiscard]] THINMM_DEVICE u32 stride() const { return p.tiling.split * p.tiling.along; }
  [[nodiscard]] THINMM_DEVICE u32 cta_tile(u32 step) const { return step * p.row_tiles + place.first_tile; }

  [[nodiscard]] THINMM_DEVICE u32 stage(u32 slot) const {
    return shared_base() + group * p.tiling.plane_bytes + slot * p.tiling.stage_bytes;
  }

  // These three are offsets in a stage: of this warp's tiles, of their slots, and of eight columns of x.
  [[nodiscard]] THINMM_DEVICE u32 tiles_offset() const { return 2 * kHalfBytes + warp * kTiles * kTileBytes; }
  [[nodiscard]] THINMM_DEVICE u32 slots_offset() const { return p.tiling.slots_at + warp * kTiles * kSlotsBytes; }
  static THINMM_DEVICE u32 x_offset(u32 token, u32 chunk) {
    return chunk / 8 * kHalfBytes + token * 128 + (chunk ^ token) % 8 * 16;
  }

  THINMM_DEVICE void sync() const {
    if (p.tiling.across == 1) {
      __syncwarp();
    } else {
      sync_threads(1 + group, p.tiling.across * dispatch::kWarp);
    }
  }
};

// Every lane copies 16 bytes at a time. It starts sooner than a bulk copy, and needs no tensor map.
template <int kTokens, int kTiles>
class AsyncFeed {
 public:
  struct XMap {};
  using Ring = StreamRing<kTokens, kTiles>;

  THINMM_DEVICE AsyncFeed(const Ring& ring, const XMap& /*none*/) : ring_(ring) {}

  THINMM_DEVICE void load_weights(u32 step, u32 slot) const {
    const Params& p = ring_.p;
    const u32 first = ring_.cta_tile(step) + ring_.warp * kTiles;
    const char* from = reinterpret_cast<const char*>(p.tiles) + (u64{first} * kTileBytes + ring_.lane * 16);
    const u32 to = ring_.stage(slot) + ring_.lane * 16;
#pragma unroll
    for (int i = 0; i < kTiles * format::kPlanes; ++i) {
      copy16(to + ring_.tiles_offset() + i * 512, from + i * 512, p.weights_policy);
    }
    if (ring_.lane < kTiles) copy16(to + ring_.slots_offset(), p.slots + (first + ring_.lane), p.weights_policy);
  }

  THINMM_DEVICE void load_x(u32 step, u32 slot) const {
    const Params& p = ring_.p;
    const u32 chunk = ring_.lane % 16;
    const u32 column = step * format::kTileColumns + chunk * 8;
    const u32 bytes = min(max(static_cast<int>(p.k - column), 0), 8) * 2;
    const u32 first = ring_.warp * 2 + ring_.lane / 16;
    const char* from = p.x + (ring_.place.first_token + first) * p.x_pitch + (bytes != 0 ? column * 2 : 0);
#pragma unroll 1
    for (u32 token = first; token < ring_.place.tokens(p); token += p.tiling.across * 2) {
      copy16_padded(ring_.stage(slot) + Ring::x_offset(token, chunk), from, bytes);
      from += p.tiling.across * 2 * p.x_pitch;
    }
  }

  THINMM_DEVICE void ready() const {}

  // Also for a stage past the end, so that the count of pending groups stays the same.
  THINMM_DEVICE void end_stage() const { commit_copies(); }

  THINMM_DEVICE void acquire(u32 /*slot*/, u32 /*parity*/) const {
    wait_for_copies<dispatch::kMaxAsyncDepth - 1>(ring_.p.tiling.depth - 1);
    ring_.sync();
  }

  THINMM_DEVICE void release() const { ring_.sync(); }

 private:
  const Ring& ring_;
};

// One lane of the group hands whole stages to the bulk copy engine, which also pads and swizzles x.
template <int kTokens, int kTiles>
class BulkFeed {
 public:
  using XMap = CUtensorMap;
  using Ring = StreamRing<kTokens, kTiles>;

  THINMM_DEVICE BulkFeed(const Ring& ring, const XMap& x_map) : ring_(ring), x_map_(x_map) {
    if (ring.warp != 0) return;
    if (elect_one()) prefetch_map(x_map);
    if (ring.lane < ring.p.tiling.depth) init_barrier(barrier(ring.lane), 1);
    publish_barriers();
    __syncwarp();
  }

  THINMM_DEVICE void load_weights(u32 step, u32 slot) const {
    if (!is_loader()) return;
    const Params& p = ring_.p;
    const u32 tiles = p.tiling.cta_tiles;
    const u32 stage = ring_.stage(slot);
    arrive_expecting(barrier(slot), tiles * (kTileBytes + kSlotsBytes) + p.out.tokens * format::kTileColumns * 2);
    copy_bulk(stage + 2 * Ring::kHalfBytes, p.tiles + ring_.cta_tile(step), tiles * kTileBytes, barrier(slot),
              p.weights_policy);
    copy_bulk(stage + p.tiling.slots_at, p.slots + ring_.cta_tile(step), tiles * kSlotsBytes, barrier(slot),
              p.weights_policy);
  }

  THINMM_DEVICE void load_x(u32 step, u32 slot) const {
    if (!is_loader()) return;
#pragma unroll
    for (u32 half = 0; half < 2; ++half) {
      copy_box(ring_.stage(slot) + half * Ring::kHalfBytes, x_map_, (step * 2 + half) * dispatch::kSwizzleColumns,
               ring_.place.first_token, barrier(slot), kEvictNormal);
    }
  }

  // The other warps of the group must see the barriers initialised.
  THINMM_DEVICE void ready() const { ring_.sync(); }
  THINMM_DEVICE void end_stage() const {}
  THINMM_DEVICE void acquire(u32 slot, u32 parity) const { wait(barrier(slot), parity); }

  THINMM_DEVICE void release() const {
    fence_before_refill();
    ring_.sync();
  }

 private:
  [[nodiscard]] THINMM_DEVICE bool is_loader() const { return ring_.warp == 0 && elect_one(); }

  [[nodiscard]] THINMM_DEVICE u32 barrier(u32 slot) const {
    const Tiling& tiling = ring_.p.tiling;
    return shared_base() + tiling.barriers_at + (1 + ring_.group * tiling.depth + slot) * kBarrierBytes;
  }

  const Ring& ring_;
  const XMap& x_map_;
};

}  // namespace thinmm::sm90
