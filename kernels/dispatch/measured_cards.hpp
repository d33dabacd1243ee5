// The cards that have tables, as CUDA described them, for the fit and the tests, which run without one.
#pragma once

#include "plan/card.hpp"
#include "plan/error.hpp"

namespace thinmm::dispatch {

inline Card measured_card(const std::string& name) {
  Card card{.name = name, .hopper = true, .sms = 132, .shared_bytes = 227 * 1024, .cluster_sms = cluster_sms_of(132)};
  if (name == "NVIDIA H200") {
    card.dram_bytes_per_ns = 4814;
  } else if (name == "NVIDIA H100 80GB HBM3") {
    card.dram_bytes_per_ns = 3352;
  } else {
    refuse("The card ", name, " is not in dispatch/measured_cards.hpp; add it there.");
  }
  return card;
}

}  // namespace thinmm::dispatch
