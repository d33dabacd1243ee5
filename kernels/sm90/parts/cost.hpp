// The parts of the cost model that kinds of kernel share.
#pragma once

#include <algorithm>

#include "sm90/parts/geometry.hpp"

namespace thinmm::sm90 {

// A kernel whose CTAs do one job each.
struct CtaCost {
  double start_ns = 0;
  double issue_ns = 0;   // that a group's stage keeps the SM busy
  double serial_ns = 0;  // that it takes the group itself
  double sm_bytes_per_ns = 0;
  int stages_in_flight = 0;  // of W, asked for and not yet used
};

double estimate_in_waves(const CtaCost& cta, const Config& config, const Geometry& geometry, const Setting& setting,
                         const CostConstants& constants);

// A last wave may have too few CTAs to keep DRAM busy. It then takes `lone_ns`, as one of them alone, after the
// `earlier_ns` of DRAM's time for the other waves. `even_ns` is the time if all work were spread evenly.
inline double with_last_wave(double even_ns, double earlier_ns, double lone_ns) {
  return std::max(even_ns, earlier_ns + lone_ns);
}

// Of W and x, into a CTA.
double stage_bytes(const Config& config, const Geometry& geometry, const Operands& operands);
// To read the call's W and x once.
double dram_ns(const Geometry& geometry, const Setting& setting, const CostConstants& constants);

}  // namespace thinmm::sm90
