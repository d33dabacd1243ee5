#pragma once

#include <cstdint>
#include <functional>

namespace thinmm::support {

// The cores this process may use, at most 16.
int thread_count();

// Calls body(begin, end) on disjoint ranges that cover [0, count), on as many threads as the work is worth:
// item_cost is roughly the nanoseconds that one item takes. Rethrows an exception of body's.
void parallel_for(std::int64_t count, std::int64_t item_cost,
                  const std::function<void(std::int64_t, std::int64_t)>& body);

}  // namespace thinmm::support
