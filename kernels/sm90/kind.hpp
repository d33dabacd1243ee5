// What the rest of the library knows about one kind of Hopper kernel. A new kind is a value of Kernel, its own files
// with one such descriptor, and its rows in configs.hpp; the compiler names the switches that lack it.
#pragma once

#include <vector>

#include "sm90/cost_constants.hpp"
#include "sm90/geometry.hpp"

namespace thinmm::sm90 {

enum class WeightCopy : std::uint8_t { kPacked, kPlain };

// A route's setting: everything but the route itself that its layout and cost depend on.
struct Setting {
  const Card& card;
  const Operands& operands;
  Problem problem;
};

struct Kind {
  WeightCopy reads = WeightCopy::kPacked;
  // The fields that its routes have beyond those of all kinds.
  bool has_tiles = false;
  bool has_rows = false;
  bool has_cache_hints = false;
  bool splits_at_launch = false;  // `split` is not compiled in
  bool suits_any_m = true;        // so a batch-invariant plan can keep to it

  int (*shared_bytes)(const Config&) = nullptr;
  // Completes a geometry whose rows and tokens are cut. False where the route does not fit.
  bool (*place)(const Route&, const Setting&, Geometry&) = nullptr;
  // The routes of one compiled kernel that are worth an estimate, with the usual hints. They need not fit.
  std::vector<Route> (*routes)(const Config&, const Setting&) = nullptr;
  // More of them, each with a tail. Null for a kind whose routes have no such field.
  std::vector<Route> (*routes_with_tails)(const Config&, const Setting&) = nullptr;
  // Of one launch from cold L2, in nanoseconds.
  double (*estimate_ns)(const Config&, const Geometry&, const Setting&, const CostConstants&) = nullptr;
};

const Kind& stream_kind();
const Kind& packed_kind();
const Kind& plain_kind();
const Kind& wide_kind();

// Throws for cuBLASLt and the general kernel.
const Kind& kind_of(Kernel kernel);

// The place in kConfigs of the kernel that runs this; kConfigs.size() if none is compiled.
std::size_t config_index(Config config);
bool is_compiled(const Route& route);

}  // namespace thinmm::sm90
