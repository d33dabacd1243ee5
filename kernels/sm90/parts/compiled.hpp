// What is compiled of a kernel. Its instantiations, the dispatcher, the tuner and the tests all read this one list.
#pragma once

#include <span>
#include <string_view>

#include "plan/config.hpp"
#include "sm90/parts/params.hpp"

// The build option of this name: routes between spaces. If there are any, only their kernels are built.
#ifndef THINMM_ONLY_ROUTES
#define THINMM_ONLY_ROUTES ""
#endif

namespace thinmm::sm90 {

using enum Kernel;

struct Compiled {
  std::string_view name;
  std::span<const Config> configs;  // their order settles the cost model's ties
  bool splits_at_launch = false;    // `split` is not compiled in
  bool has_endings = true;

  [[nodiscard]] constexpr bool is_built(const Config& c, std::string_view routes = THINMM_ONLY_ROUTES) const {
    if (routes.empty()) return true;
    const std::string_view route = routes.substr(0, routes.find(' '));
    const auto is = [&](std::string_view key, int value) {
      if (route.find(key) == std::string_view::npos) return value == 1;
      int number = 0;
      for (auto at = route.find(key) + key.size(); at < route.size() && route[at] != ':'; ++at) {
        number = 10 * number + route[at] - '0';
      }
      return value == number;
    };
    return (route.starts_with(name) && is(":width=", c.width) && is(":tiles=", c.tiles) && is(":across=", c.across) &&
            is(":along=", c.along) && (splits_at_launch || is(":split=", c.split))) ||
           (route != routes && is_built(c, routes.substr(route.size() + 1)));
  }

  // FP32 weights are a router's, whose few rows fill the card only with K shared out widely.
  [[nodiscard]] constexpr bool has(const Config& c, Ending ending) const {
    return ending == Ending::kAny || (has_endings && (ending == Ending::kBf16 || c.split >= 4 || c.along >= 16));
  }
};

}  // namespace thinmm::sm90
