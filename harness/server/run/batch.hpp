// Runs several staged calls at once.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "harness/server/run/staged_call.hpp"

namespace thinmm::harness {

struct Series {
  std::shared_ptr<StagedCall> call;
  std::int64_t runs = 1;
  int step = 0;  // of the case
  int plan = 0;
};

// The series of one stream take turns, without a sync; each stream has a thread. Returns when the device is idle.
void run_batch(Bench& bench, const std::vector<Series>& batch, bool memory_traffic);

}  // namespace thinmm::harness
