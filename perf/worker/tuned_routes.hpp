// The `tuned` baseline: of all cuBLASLt configurations that libthinmm can find for a call, the fastest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "perf/worker/instruments.hpp"

namespace thinmm::perf {

class TunedRoutes {
 public:
  TunedRoutes(harness::Candidate& library, harness::Device& device, harness::Stream& stream, Instruments& instruments);

  // Holds the plan to the fastest route for this call. Searches once for each layer and m.
  void force_fastest(harness::Plan& plan, std::size_t layer, const thinmm_call& call);

 private:
  using Ranking = std::vector<std::pair<double, std::string>>;

  bool force(harness::Plan& plan, const std::string& route);
  void search(harness::Plan& plan, const thinmm_call& call);
  Ranking screen(harness::Plan& plan, const thinmm_call& call);
  std::string retest(harness::Plan& plan, const thinmm_call& call, Ranking finalists);

  harness::Candidate* library_;
  harness::Device* device_;
  harness::Stream* stream_;
  Instruments* instruments_;
  std::map<std::pair<std::size_t, std::int64_t>, std::string> fastest_;
};

}  // namespace thinmm::perf
