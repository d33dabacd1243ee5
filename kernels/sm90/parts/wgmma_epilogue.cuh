// From the wgmma kernels' accumulators to y.
//
// The other groups hand their sums to the last, which adds them all in the groups' order. In a cluster each CTA then
// finishes a share of the blocks: it receives the others' sums for them in an inbox and adds them by rank. In a pair
// the share is one warpgroup's tokens. No order depends on timing, on the token or on who finishes it.
#pragma once

#include "sm90/parts/epilogue.cuh"
#include "sm90/parts/roles.cuh"

namespace thinmm::sm90 {

// Of each block of 8 along the width, a thread has one pair of rows for two tokens.
template <class T>
concept BlockSums = requires(T sums, u32 thread, int block) {
  sums.multiply();
  { sums.block(block) } -> std::same_as<float4>;
  // Where the first block of a warpgroup's thread lies, and the tokens from there to its second and to the next block.
  { T::token_of(thread) + T::pair_of(thread) + T::kSecondToken + T::kBlockTokens } -> std::same_as<int>;
  // Whether one warpgroup ends while the other still multiplies.
  { T::kStaggers } -> std::convertible_to<bool>;
};

template <Config kConfig, BlockSums Sums, EpiloguePolicy Policy>
class WgmmaEpilogue {
 public:
  // By one thread, before the cluster's barrier.
  static THINMM_DEVICE void open_inbox() {
    if constexpr (kConfig.split > 1) init_barrier(barrier(), 1);
  }

  // Runs while the first loads are in flight.
  THINMM_DEVICE WgmmaEpilogue(const Params& p, const Place& place, const Consumer<kConfig>& consumer)
      : p_(p),
        place_(place),
        consumer_(consumer),
        thread_(consumer.warp * kWarp + consumer.lane),
        cursor_(make_cursor()) {
    if (kConfig.split > 1 && thread_ == 0 && consumer.group == kLastGroup) {
      const int blocks = max(min(kShare, kLayout.blocks - first_block()), 0);
      arrive_expecting(barrier(), (kConfig.split - 1) * blocks * kLayout.finishers * (Policy::folds(p) ? 8 : 16));
    }
  }

  THINMM_DEVICE void finish(const Sums& sums) const {
    if (Policy::folds(p_)) {
      // Folding first halves what is exchanged.
      finish_blocks<float2>([&](int block) { return folded(sums.block(block)); });
    } else {
      finish_blocks<float4>([&](int block) { return sums.block(block); });
    }
  }

 private:
  static constexpr WgmmaLayout kLayout{kConfig};
  static constexpr bool kPaired = is_paired(kConfig);
  static constexpr int kShare = kLayout.share;
  static constexpr int kGroupThreads = kConfig.across * kWarpgroup;
  static constexpr int kLastGroup = kConfig.along - 1;
  static constexpr int kBlockTokens = Sums::kBlockTokens;
  static constexpr int kBlockTiles = kBlockTokens == 0 ? 1 : 0;

  // An SM sends whole lines much faster than sectors, so all but the smallest shares are rearranged in shared memory.
  // A warpgroup's part is kPartTokens by kPartTiles, and its threads store kPassTokens of it at a time.
  static constexpr bool kRearranges = kShare > 4;
  static constexpr int kPartTokens = kBlockTiles != 0 ? kWgmmaRows : kShare * kBlockTokens;
  static constexpr int kPartTiles = kBlockTiles != 0 ? kShare : kWgmmaRows / format::kTileRows;
  static constexpr int kPassTokens = kWarpgroup / kPartTiles;
  static constexpr int kPartPitch = (kPartTiles | 1) * 16;
  static_assert(kLayout.blocks * kGroupThreads * 16 <= kLayout.rings.pitch);

  static THINMM_DEVICE u32 barrier() { return shared_base() + kLayout.inbox_barrier.at; }
  static THINMM_DEVICE u32 inbox() { return shared_base() + kLayout.inbox.at; }
  static THINMM_DEVICE u32 ring(u32 group) { return shared_base() + group * kLayout.rings.pitch; }
  THINMM_DEVICE void sync_group() const { sync_threads(kGroupBarrier + consumer_.group, kGroupThreads); }

  // Where this CTA's share starts, for a warpgroup and for a thread.
  [[nodiscard]] THINMM_DEVICE int first_block() const { return kPaired ? 0 : static_cast<int>(place_.rank) * kShare; }
  [[nodiscard]] THINMM_DEVICE int part_token() const {
    return kBlockTiles != 0 ? consumer_.warpgroup() * kPartTokens : first_block() * kBlockTokens;
  }
  [[nodiscard]] THINMM_DEVICE int part_pair() const {
    return (kBlockTiles != 0 ? first_block() : consumer_.warpgroup() * kPartTiles) * kTilePairs;
  }
  [[nodiscard]] THINMM_DEVICE int own_token() const { return part_token() + Sums::token_of(thread_ % kWarpgroup); }
  [[nodiscard]] THINMM_DEVICE int own_pair() const { return part_pair() + Sums::pair_of(thread_ % kWarpgroup); }

  [[nodiscard]] THINMM_DEVICE Cursor make_cursor() const {
    if constexpr (!kRearranges) return {p_, place_, own_token(), own_pair(), true};
    const int token = thread_ % kWarpgroup / kPartTiles;
    const int tile = thread_ % kWarpgroup % kPartTiles;
    return {p_, place_, part_token() + token, part_pair() + tile * kTilePairs, token < kPassTokens};
  }

  template <class Block>
  [[nodiscard]] THINMM_DEVICE u32 cell(u32 base, u32 index) const {
    return base + (index * kLayout.finishers + (kPaired ? thread_ % kWarpgroup : thread_)) * u32{sizeof(Block)};
  }

  template <class Block, class BlockOf>
  THINMM_DEVICE void finish_blocks(BlockOf block_of) const {
    if constexpr (kConfig.along > 1) {
      if (consumer_.group != kLastGroup) {
        sync_group();  // the group's ring becomes its plane of sums
#pragma unroll
        for (int i = 0; i < kLayout.blocks; ++i) shared<Block>(cell<Block>(ring(consumer_.group), i)) = block_of(i);
      }
      join_groups(kHandOverBarrier, kConfig.along * kGroupThreads);
      if (consumer_.group != kLastGroup) return;
    }
    Block share[kShare] = {};
    if constexpr (kPaired) {
      if (!sum_own_tokens(share, block_of)) return;
    } else {
      sum_share(share, [&](int block) {
        const auto of_group = [&](int group) {
          return group == kLastGroup ? block_of(block) : shared<Block>(cell<Block>(ring(group), block));
        };
        Block sum = of_group(0);
#pragma unroll
        for (int group = 1; group <= kLastGroup; ++group) add(sum, of_group(group));
        return sum;
      });
    }
    if (Policy::finishes(p_)) [[unlikely]] {
#pragma unroll
      for (int i = 0; i < kShare; ++i) {
        share[i] = finished<Policy>(share[i], Policy::fetch(p_, place_, own_pair() + i * kBlockTiles * kTilePairs));
      }
    }
    if (!p_.out.by_tiles) [[unlikely]] {
      return store_slowly(share);
    }
    if constexpr (kRearranges) {
      store_lines(share);
    } else {
      for_each_word(share, [&](int tokens, int tiles, u32 word) { cursor_.store(tokens, tiles, word); });
    }
  }

  // Calls visit(owner, index in its share, block) for this CTA's blocks, or for the others. Registers cannot be
  // indexed, so there is a branch for each rank; the compiler would turn a loop over ranks back into an index.
  template <bool kOwn, u32 kOwner = 0, class Visit>
  THINMM_DEVICE void for_each_block(Visit visit) const {
    if ((kOwner == place_.rank) == kOwn) {
#pragma unroll
      for (int i = 0; i < kShare; ++i) {
        if (kOwner * kShare + i < kLayout.blocks) visit(kOwner, i, kOwner * kShare + i);
      }
    }
    if constexpr (kOwner + 1 < kConfig.split) for_each_block<kOwn, kOwner + 1>(visit);
  }

  // An inbox holds each peer's partial sums.
  template <class Block, class SumOfGroups>
  THINMM_DEVICE void sum_share(Block (&share)[kShare], SumOfGroups sum_of_groups) const {
    const auto partial = [&](u32 peer, int i) { return cell<Block>(inbox(), peer * kShare + i); };
    if constexpr (kConfig.split > 1) {
      cluster_wait();
      for_each_block<false>([&](u32 owner, int i, int block) {
        send_to_peer(owner, partial(place_.rank - (place_.rank > owner ? 1 : 0), i), sum_of_groups(block), barrier());
      });
    }
    for_each_block<true>([&](u32 /*owner*/, int i, int block) { share[i] = sum_of_groups(block); });
    if constexpr (kConfig.split > 1) {
      // Every thread waits, so this CTA's shared memory outlives what is sent to it.
      wait_for_peers(barrier());
#pragma unroll
      for (int i = 0; i < kShare; ++i) {
        Block sum{};
#pragma unroll
        for (u32 peer = 0; peer + 1 < kConfig.split; ++peer) {
          if (peer == place_.rank) add(sum, share[i]);
          add(sum, shared<Block>(partial(peer, i)));
        }
        if (place_.rank + 1 == kConfig.split) add(sum, share[i]);
        share[i] = sum;
      }
    }
  }

  // False in the warpgroup that hands its sums to the peer. The other waits, so shared memory outlives what is sent.
  template <class Block, class BlockOf>
  THINMM_DEVICE bool sum_own_tokens(Block (&share)[kShare], BlockOf block_of) const {
    cluster_wait();
    if (consumer_.warpgroup() != place_.rank) {
#pragma unroll
      for (int i = 0; i < kShare; ++i) send_to_peer(place_.rank ^ 1, cell<Block>(inbox(), i), block_of(i), barrier());
      return false;
    }
    wait_for_peers(barrier());
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      add(share[i], block_of(i));
      add(share[i], shared<Block>(cell<Block>(inbox(), i)));
    }
    return true;
  }

  // Calls visit(tokens, tiles, word), with the word's distance from the thread's first.
  template <class Block, class Visit>
  static THINMM_DEVICE void for_each_word(const Block (&share)[kShare], Visit visit) {
#pragma unroll
    for (int i = 0; i < 2 * kShare; ++i) {
      visit(i / 2 * kBlockTokens + i % 2 * Sums::kSecondToken, i / 2 * kBlockTiles,
            Policy::word_of(of_token(share[i / 2], i % 2), std::same_as<Block, float2>));
    }
  }

  // A staggered warpgroup may reuse only its own tokens of x, which lie in one piece in each slot.
  [[nodiscard]] THINMM_DEVICE u32 part_line(u32 token) const {
    if constexpr (Sums::kStaggers) {
      static_assert(16 * kPartPitch <= kPartTokens * kLineBytes && kPartTokens / 16 <= kLayout.x_slots.count);
      return ring(0) + consumer_.warpgroup() * kPartTokens * kLineBytes + token / 16 * kLayout.x_slots.pitch +
             token % 16 * kPartPitch;
    }
    return ring(kLastGroup) + (consumer_.warpgroup() * kPartTokens + token) * kPartPitch;
  }

  template <class Block>
  THINMM_DEVICE void store_lines(const Block (&share)[kShare]) const {
    const u32 thread = thread_ % kWarpgroup;
    const auto sync_warpgroup = [&] { sync_threads(kWarpgroupBarrier + consumer_.warpgroup(), kWarpgroup); };
    if constexpr (Sums::kStaggers) {
      sync_warpgroup();
    } else if constexpr (kConfig.along == 1) {
      sync_group();
    }
    const u32 first = part_line(Sums::token_of(thread)) + Sums::pair_of(thread) * 4;
    for_each_word(
        share, [&](int tokens, int tiles, u32 word) { shared<u32>(first + tokens * kPartPitch + tiles * 16) = word; });
    sync_warpgroup();
#pragma unroll
    for (int further = 0; further < kPartTokens; further += kPassTokens) {
      const u32 token = thread / kPartTiles + further;
      if (further + kPassTokens > kPartTokens && token >= kPartTokens) break;
      cursor_.store(further, 0, shared<uint4>(part_line(token) + thread % kPartTiles * 16));
    }
  }

  // Through shared memory, so that the loop need not be unrolled. In a pair, a thread reuses its cells of the inbox.
  template <class Block>
  THINMM_DEVICE void store_slowly(const Block (&share)[kShare]) const {
    const u32 cells = kPaired ? inbox() : ring(kLastGroup);
    if constexpr (!kPaired) sync_group();
#pragma unroll
    for (int i = 0; i < kShare; ++i) shared<Block>(cell<Block>(cells, i)) = share[i];
#pragma unroll 1
    for (int i = 0; i < 2 * kShare; ++i) {
      Policy::store_anywhere(p_, place_, own_token() + i / 2 * kBlockTokens + i % 2 * Sums::kSecondToken,
                             own_pair() + i / 2 * kBlockTiles * kTilePairs,
                             of_token(shared<Block>(cell<Block>(cells, i / 2)), i % 2));
    }
  }

  const Params& p_;
  const Place& place_;
  const Consumer<kConfig>& consumer_;
  u32 thread_;  // in the group
  Cursor cursor_;
};

}  // namespace thinmm::sm90
