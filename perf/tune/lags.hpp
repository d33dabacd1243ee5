// How routes that were timed together at one M compare, beyond the noise of their times.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace thinmm::perf {

// The longest time that cannot be told from this one.
double with_noise(double time_us);

// By what share each time is behind the least. Negative for those within its noise.
std::vector<double> lags_of(const std::vector<double>& times);

// Whether route i is slower than cuBLASLt's heuristic, which is stock's choice.
bool loses_to_stock(const std::vector<std::string>& routes, const std::vector<double>& times, std::size_t i);

// Whether route i needs plain weights, and is slower than one that a compact plan can take.
bool loses_to_compact(const std::vector<std::string>& routes, const std::vector<double>& times, std::size_t i);

}  // namespace thinmm::perf
