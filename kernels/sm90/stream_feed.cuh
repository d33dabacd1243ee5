// How the stream kernel's rings are filled. A group of warps has a ring to itself, and refills a slot once it has used
// it.
//
// A stage is 128 columns: x, then the CTA's tiles, then their escape slots. A feed walks along its group's k-blocks by
// adding to addresses that it keeps, because with a few tiles a warp every instruction of a stage counts.
#pragma once

#include "dispatch/configs.hpp"
#include "sm90/decode.cuh"
#include "sm90/place.cuh"

namespace thinmm::sm90 {

// A thread's position in the stream kernel.
struct StreamThread {
  u32 lane = threadIdx.x;
  u32 warp = threadIdx.y;  // in its group
  u32 group = threadIdx.z;
  u32 first_step;
  u32 ring;  // the address of the group's first stage

  THINMM_DEVICE StreamThread(const Params& p, const Place& place)
      : first_step(place.rank * p.tiling.along + group), ring(shared_base() + group * p.tiling.plane_bytes) {}
};

// The warps of one group. A group of one warp needs none of the 15 named barriers.
class GroupBarrier {
 public:
  THINMM_DEVICE GroupBarrier(const Params& p, const StreamThread& thread)
      : name_(uniform(1 + thread.group)), threads_(p.tiling.across * dispatch::kWarp) {}

  THINMM_DEVICE void sync() const {
    __syncwarp();
    if (threads_ != dispatch::kWarp) sync_threads(name_, threads_);
  }

 private:
  u32 name_;
  u32 threads_;
};

// Every lane copies 16 bytes at a time. It starts sooner than a bulk copy, and needs no tensor map.
template <int kTokens, int kTiles>
class AsyncFeed {
 public:
  struct XMap {};
  static constexpr u32 kXBytes = dispatch::stream_x_bytes(kTokens, false);

  // Of eight columns in a stage. The padded pitch spreads the tokens over the banks.
  static THINMM_DEVICE u32 x_offset(u32 token, u32 chunk) { return token * kPitch + chunk * 16; }
  static THINMM_DEVICE u32 x_moved(u32 offset, u32 eights, u32 chunks) { return offset + x_offset(eights * 8, chunks); }

  THINMM_DEVICE AsyncFeed(const Params& p, const Place& place, const StreamThread& thread, const XMap& /*none*/)
      : p_(p), lane_(thread.lane) {
    const u32 tile = thread.first_step * p.row_tiles + place.first_tile + thread.warp * kTiles;
    tiles_ = reinterpret_cast<const char*>(p.tiles) + (u64{tile} * kTileBytes + lane_ * 16);
    tiles_to_ = kXBytes + thread.warp * kTiles * kTileBytes + lane_ * 16;
    slots_ = p.slots + (tile + lane_);
    slots_to_ = p.tiling.slots_at + (thread.warp * kTiles + lane_) * kSlotsBytes;
  }

  THINMM_DEVICE void load_weights(u32 stage) {
#pragma unroll
    for (int i = 0; i < kTiles * format::kPlanes; ++i) {
      copy16(stage + tiles_to_ + i * 512, tiles_ + i * 512);
    }
    if (lane_ < kTiles) copy16(stage + slots_to_, slots_);
    tiles_ += u64{p_.tiling.stride_tiles} * kTileBytes;
    slots_ += p_.tiling.stride_tiles;
  }

  // Each warp of the group copies a run of the tokens, two at a time.
  THINMM_DEVICE void start_x(const Place& place, const StreamThread& thread) {
    const u32 first = thread.warp * p_.tiling.warp_tokens;
    const u32 token = first + lane_ / 16;
    const u32 column = thread.first_step * format::kTileColumns + lane_ % 16 * 8;
    x_ = p_.x + (place.first_token + token) * p_.x_pitch + column * 2;
    x_bytes_left_ = static_cast<int>(p_.k - column) * 2;
    x_to_ = kept(x_offset(token, lane_ % 16));
    x_tokens_ = static_cast<int>(kept(min(first + p_.tiling.warp_tokens, place.tokens(p_)) - token));
    tiles_to_ = kept(tiles_to_);
    slots_to_ = kept(slots_to_);
  }

  THINMM_DEVICE void load_x(u32 stage) {
    const u32 bytes = min(max(x_bytes_left_, 0), 16);
    const char* from = x_;
#pragma unroll
    for (int token = 0; token < kTokens; token += 2, from += 2 * p_.x_pitch) {
      if (token % 8 == 0 && token != 0 && token >= p_.tiling.warp_tokens) break;
      if (token < x_tokens_) copy16_padded(stage + x_to_ + token * kPitch, from, bytes);
    }
    x_ += p_.tiling.stride * format::kTileColumns * 2;
    x_bytes_left_ -= static_cast<int>(p_.tiling.stride * format::kTileColumns * 2);
  }

  THINMM_DEVICE void ready(const GroupBarrier& /*group*/) const {}

  // Also for a stage past the end, so that the count of pending groups stays the same.
  THINMM_DEVICE void end_stage() const { commit_copies(); }

  THINMM_DEVICE void acquire(u32 /*stage*/, u32 /*parity*/, const GroupBarrier& group) const {
    static_assert(dispatch::kMaxAsyncDepth == 4);
    wait_for_oldest_of(p_.tiling.depth);
    group.sync();
  }

  THINMM_DEVICE void release(const GroupBarrier& group) const { group.sync(); }

 private:
  static constexpr u32 kPitch = kXBytes / kTokens;

  const Params& p_;
  u32 lane_;
  const char* tiles_;
  const format::Slots* slots_;
  const char* x_ = nullptr;
  u32 tiles_to_;
  u32 slots_to_;
  u32 x_to_ = 0;
  int x_tokens_ = 0;  // from this lane's first to the end of its warp's run
  int x_bytes_left_ = 0;
};

// One lane of the group hands whole stages to the bulk copy engine, which also pads and swizzles x. A stage's barrier
// lies in its last eight bytes.
template <int kTokens, int kTiles>
class BulkFeed {
 public:
  using XMap = CUtensorMap;
  static constexpr u32 kXBytes = dispatch::stream_x_bytes(kTokens, true);

  // Two halves of [token][64 columns].
  static THINMM_DEVICE u32 x_offset(u32 token, u32 chunk) {
    return chunk / 8 * (kXBytes / 2) + token * 128 + (chunk ^ token) % 8 * 16;
  }
  // `chunks` must share no bit with the chunk of `offset`.
  static THINMM_DEVICE u32 x_moved(u32 offset, u32 eights, u32 chunks) {
    return (offset ^ chunks % 8 * 16) + chunks / 8 * (kXBytes / 2) + eights * 1024;
  }

  THINMM_DEVICE BulkFeed(const Params& p, const Place& place, const StreamThread& thread, const XMap& x_map)
      : p_(p),
        x_map_(x_map),
        is_loader_(uniform(thread.warp) == 0),
        tile_(uniform(thread.first_step) * p.row_tiles + place.first_tile),
        column_(uniform(thread.first_step) * format::kTileColumns),
        token_(place.first_token) {
    const u32 ring = uniform(thread.ring);
    if (!is_loader_ || !elect_one()) return;
    prefetch_map(x_map);
#pragma unroll 1
    for (u32 slot = 0; slot < p.tiling.depth; ++slot) init_barrier(barrier(ring + slot * p.tiling.stage_bytes), 1);
    publish_barriers();
  }

  THINMM_DEVICE void load_weights(u32 stage) {
    if (is_loader_ && elect_one()) {
      const u32 tiles = p_.tiling.cta_tiles;
      arrive_expecting(barrier(stage), p_.tiling.w_load_bytes + p_.tiling.x_load_bytes);
      copy_bulk(stage + kXBytes, p_.tiles + tile_, tiles * kTileBytes, barrier(stage), p_.hints.evict != 0);
      copy_bulk(stage + p_.tiling.slots_at, p_.slots + tile_, tiles * kSlotsBytes, barrier(stage), p_.hints.evict != 0);
    }
    tile_ += p_.tiling.stride_tiles;
  }

  THINMM_DEVICE void start_x(const Place& /*place*/, const StreamThread& /*thread*/) const {}

  THINMM_DEVICE void load_x(u32 stage) {
    if (is_loader_ && elect_one()) {
      copy_box(stage, x_map_, column_, token_, barrier(stage));
      copy_box(stage + kXBytes / 2, x_map_, column_ + dispatch::kSwizzleColumns, token_, barrier(stage));
    }
    column_ += p_.tiling.stride * format::kTileColumns;
  }

  // The other warps of the group must see the barriers initialised.
  THINMM_DEVICE void ready(const GroupBarrier& group) const { group.sync(); }
  THINMM_DEVICE void end_stage() const {}
  THINMM_DEVICE void acquire(u32 stage, u32 parity, const GroupBarrier& /*group*/) const {
    wait(barrier(stage), parity);
  }

  THINMM_DEVICE void release(const GroupBarrier& group) const {
    fence_before_refill();
    group.sync();
  }

 private:
  [[nodiscard]] THINMM_DEVICE u32 barrier(u32 stage) const { return stage + p_.tiling.stage_bytes - kBarrierBytes; }

  const Params& p_;
  const XMap& x_map_;
  bool is_loader_;
  u32 tile_;
  u32 column_;
  u32 token_;
};

}  // namespace thinmm::sm90
