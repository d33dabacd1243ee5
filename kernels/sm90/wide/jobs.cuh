// The jobs of one CTA of the wide kernel.
//
// CTAs take jobs in turn, a round at a time. Jobs are numbered down the rows within a band of tokens, so that one
// round's x and W stay in L2. Where the last round would leave most CTAs idle, a cluster shares each of its jobs: the
// CTAs take the stages of K in turn. With two sets of sums, a CTA does its other jobs in one run for each rank of such
// a cluster, so that all jobs have the same order of summation.
#pragma once

#include <concepts>

#include "sm90/parts/place.cuh"
#include "sm90/wide/layout.hpp"

namespace thinmm::sm90 {

struct Job {
  u32 first_tile;
  u32 tiles;
  u32 first_token;
  u32 tokens;
  u32 rank;
  u32 sharers;
  // Of this CTA, in this run.
  u32 first_stage;
  u32 stage_step;
  int stages;
  bool is_first_run;
  bool is_last_run;
};

// Every role of a CTA makes its own, and all get the same jobs. take() is false when there are no more.
template <class T>
concept JobSource = requires(const Params& p, const JobGrid& grid, Job job) {
  { T(p, grid).take(job) } -> std::same_as<bool>;
  { T(p, grid).ends_with_shared_job() } -> std::same_as<bool>;
};

template <Config kConfig>
class JobList {
 public:
  THINMM_DEVICE JobList(const Params& p, const JobGrid& grid) : p_(p), grid_(grid) {}

  THINMM_DEVICE bool take(Job& job) {
    const bool is_shared = turn_ >= grid_.alone;
    const u32 index = is_shared ? grid_.alone + cluster_index() : turn_;
    if (turn_ >= grid_.alone + gridDim.x || index >= grid_.token_jobs * grid_.row_jobs) return false;
    const bool has_runs = kConfig.sets > 1 && !is_shared;
    const u32 run = run_;
    job.is_first_run = !has_runs || run == 0;
    job.is_last_run = !has_runs || run + 1 == grid_.runs;
    run_ = job.is_last_run ? 0 : run + 1;
    if (job.is_last_run) turn_ += gridDim.x;

    // A division takes 100 cycles, so the first band, which every CTA starts in, does without.
    u32 row = static_cast<u32>(u64{index} * grid_.band_inverse >> 31);
    u32 column = index - row * grid_.band;
    if (row >= grid_.row_jobs) [[unlikely]] {
      const u32 band_start = row / grid_.row_jobs * grid_.band;
      const u32 band = min(grid_.band, grid_.token_jobs - band_start);
      const u32 in_band = index - band_start * grid_.row_jobs;
      row = in_band / band;
      column = band_start + in_band % band;
    }
    job.first_tile = p_.tiling.first_tile + row * kTiles;
    job.tiles = min(kTiles, grid_.end_tile - job.first_tile);
    job.first_token = column * kConfig.width;
    job.tokens = min(static_cast<u32>(kConfig.width), p_.m - job.first_token);
    job.rank = is_shared ? cluster_rank() : 0;
    job.sharers = is_shared ? grid_.split : 1;
    job.first_stage = has_runs ? run : job.rank;
    job.stage_step = has_runs ? grid_.runs : job.sharers;
    const u32 ranks = kConfig.sets > 1 ? grid_.runs : grid_.split;
    const bool has_last = job.first_stage + (grid_.shared_stages - 1) * ranks < p_.tiling.steps;
    job.stages = static_cast<int>(is_shared || has_runs ? grid_.shared_stages - (has_last ? 0 : 1) : p_.tiling.steps);
    return true;
  }

  [[nodiscard]] THINMM_DEVICE bool ends_with_shared_job() const {
    return grid_.alone + cluster_index() < grid_.token_jobs * grid_.row_jobs;
  }

 private:
  static constexpr u32 kTiles = kConfig.rows() / format::kTileRows;

  const Params& p_;
  const JobGrid& grid_;
  u32 turn_ = blockIdx.x;
  u32 run_ = 0;
};

}  // namespace thinmm::sm90
