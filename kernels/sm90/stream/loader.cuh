// How the stream kernel's rings are filled. A group of warps has a ring to itself, and refills a slot once it has used
// it. Every lane copies 16 bytes at a time with cp.async, which starts sooner than a bulk copy and needs no tensor map.
#pragma once

#include <bit>

#include "sm90/parts/place.cuh"
#include "sm90/stream/layout.hpp"

namespace thinmm::sm90 {

// A thread's position in the stream kernel.
template <Config kConfig>
struct StreamThread {
  static constexpr StreamLayout kLayout{kConfig};
  static constexpr int kSlices = kConfig.along * kConfig.split;  // groups that take the k-blocks in turn

  u32 lane = threadIdx.x;
  u32 warp = kConfig.across > 1 ? threadIdx.y : 0;  // in its group
  u32 group = kConfig.along > 1 ? threadIdx.z : 0;
  u32 ring = shared_base() + group * kLayout.rings.pitch;
  u32 first_step;

  THINMM_DEVICE explicit StreamThread(const Place& place) : first_step(place.rank * kConfig.along + group) {}

  [[nodiscard]] THINMM_DEVICE u32 index() const { return (group * kConfig.across + warp) * kWarp + lane; }
  [[nodiscard]] THINMM_DEVICE u32 first_tile() const { return warp * kConfig.tiles; }

  // Of 16 bytes of x in a stage, which holds two swizzled halves of [token][64 columns].
  static THINMM_DEVICE u32 x_offset(u32 token, u32 chunk) {
    return (chunk / 8 * kConfig.width + token) * kLineBytes + (chunk ^ token) % 8 * 16;
  }

  THINMM_DEVICE void sync_group() const {
    if constexpr (kConfig.across == 1) {
      __syncwarp();
    } else {
      sync_threads(1 + group, kConfig.across * kWarp);
    }
  }
};

// Walks along a group's k-blocks. Each warp copies its own tiles, and two tokens of x at a time.
template <Config kConfig>
class StreamLoader {
 public:
  using Thread = StreamThread<kConfig>;

  THINMM_DEVICE StreamLoader(const Params& p, const Place& place, const Thread& thread)
      : p_(p),
        has_records_(thread.lane < kConfig.tiles),
        tiles_to_(thread.ring + kLayout.tiles.at + thread.first_tile() * kTileBytes + thread.lane * 16),
        records_to_(thread.ring + kLayout.records.at + (thread.first_tile() + thread.lane) * kRecordsBytes) {
    const u32 tile = thread.first_step * p.tiling.row_tiles + place.first_tile + thread.first_tile();
    tiles_ = reinterpret_cast<const char*>(p.tiles) + (u64{tile} * kTileBytes + thread.lane * 16);
    records_ = p.records + (tile + thread.lane);
  }

  // Apart from the constructor, to keep it out of the way of the first weights.
  THINMM_DEVICE void find_x(const Place& place, const Thread& thread) {
    const u32 token = thread.warp * 2 + thread.lane / 16;
    const u32 column = thread.first_step * format::kTileColumns + thread.lane % 16 * 8;
    x_ = p_.x + (place.first_token + token) * p_.x_pitch + column * 2;
    x_to_ = thread.ring + Thread::x_offset(token, thread.lane % 16);
    tokens_left_ = token < kPassTokens ? place.tokens - static_cast<int>(token) : 0;
    columns_left_ = static_cast<int>(p_.k - column);
  }

  // Once the first loads are on their way.
  THINMM_DEVICE void keep_addresses() {
    tiles_to_ = kept(tiles_to_);
    records_to_ = kept(records_to_);
    x_to_ = kept(x_to_);
    tokens_left_ = static_cast<int>(kept(tokens_left_));
  }

  THINMM_DEVICE void load_weights(int slot) {
    copy_evict_first<kConfig.tiles * kTileBytes>(tiles_to_ + slot * kLayout.slots.pitch, tiles_);
    copy16_if(has_records_, records_to_ + slot * kLayout.slots.pitch, records_);
    tiles_ += u64{p_.tiling.row_tiles} * (Thread::kSlices * kTileBytes);
    records_ += u64{p_.tiling.row_tiles} * Thread::kSlices;
  }

  THINMM_DEVICE void load_x(int slot) {
    const auto to = [&](int further) {
      return (x_to_ ^ further % 8 * 16) + further * kLineBytes + slot * kLayout.slots.pitch;
    };
    const int whole_tokens = columns_left_ >= 8 ? tokens_left_ : 0;
#pragma unroll
    for (int further = 0; further < kConfig.width; further += kPassTokens) {
      copy16_if(further < whole_tokens, to(further), x_ + further * p_.x_pitch);
    }
    if (columns_left_ < 8) {
#pragma unroll 1
      for (int further = 0; further < tokens_left_; further += kPassTokens) {
        copy16_padded(to(further), x_ + further * p_.x_pitch, max(columns_left_, 0) * 2);
      }
    }
    x_ += Thread::kSlices * format::kTileColumns * 2;
    columns_left_ -= Thread::kSlices * format::kTileColumns;
  }

 private:
  static constexpr StreamLayout kLayout{kConfig};
  // A power of two, so that a lane's next token differs from its first by a constant in the swizzle too.
  static constexpr int kPassTokens = static_cast<int>(std::bit_floor(2U * kConfig.across));

  const Params& p_;
  bool has_records_;
  u32 tiles_to_;
  u32 records_to_;
  u32 x_to_ = 0;
  const char* tiles_;
  const format::Records* records_;
  const char* x_ = nullptr;
  int tokens_left_ = 0;
  int columns_left_ = 0;
};

}  // namespace thinmm::sm90
