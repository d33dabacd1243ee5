// Reads the current card's clocks, throttle reasons and processes through NVML. It changes nothing.
#pragma once

#include <string>

#include "perf/sampling/sampler.hpp"

namespace thinmm::perf {

// Without NVML, which comes with the driver and is loaded at run time, it sees nothing and activity() says so.
class CardMonitor {
 public:
  CardMonitor();

  [[nodiscard]] std::string driver_version() const;
  // Whether power or heat is holding the clocks down now. Notes the clocks and the reasons.
  bool throttled();
  CardActivity activity();

 private:
  // False if the function is missing or fails.
  template <typename... Arguments>
  bool call(const char* function, Arguments... arguments) const;

  void* library_;
  void* card_ = nullptr;
  CardActivity activity_;
};

}  // namespace thinmm::perf
