#include "reference/expert_layer.hpp"

#include <fmt/core.h>

#include <array>
#include <tuple>

#include "reference/workload.hpp"
#include "thinmm/experts.h"

namespace thinmm::reference {

std::string objection_to(const Experts& experts, std::int64_t hidden) {
  using Size = std::tuple<const char*, std::int64_t, std::int64_t, std::int64_t>;
  for (const auto& [name, value, step, most] : {Size{"the number of experts", experts.count, 1, THINMM_MAX_EXPERTS},
                                                Size{"the hidden size", hidden, 8, THINMM_MAX_EXPERT_EXTENT},
                                                Size{"the inner size", experts.inner, 8, THINMM_MAX_EXPERT_EXTENT},
                                                Size{"top_k", experts.top_k, 1, kMaxTopK}}) {
    if (value < step || value > most) return fmt::format("{} is {}; it must be from {} to {}", name, value, step, most);
    if (value % step != 0) return fmt::format("{} is {}; it must be a multiple of {}", name, value, step);
  }
  if (stored_rows(experts) * hidden <= kMaxWeights) return {};
  return fmt::format("the experts have {} weights, more than the limit of {}", stored_rows(experts) * hidden,
                     kMaxWeights);
}

std::string describe(const Experts& experts, std::int64_t hidden) {
  std::string text = fmt::format("{} experts {}x{} top {}", experts.count, experts.inner, hidden, experts.top_k);
  if (experts.activation != Activation::kSilu) text += fmt::format(" {}", name_of(experts.activation));
  if (experts.probe != Probe::kNone) text += fmt::format(" probe={}", name_of(experts.probe));
  return text;
}

std::string_view name_of(Activation activation) {
  constexpr std::array kNames{"silu", "gelu", "gelu_tanh"};
  return kNames.at(static_cast<std::size_t>(activation));
}

std::string_view name_of(Probe probe) {
  constexpr std::array kNames{"none", "gate", "up", "down", "activation", "sums"};
  return kNames.at(static_cast<std::size_t>(probe));
}

std::string_view name_of(Routing routing) {
  constexpr std::array kNames{"one-expert", "uniform",      "skewed",      "empty-experts", "tile-edges", "repeated",
                              "in-turn",    "zero-weights", "empty-slots", "padded",        "stray-ids"};
  return kNames.at(static_cast<std::size_t>(routing));
}

}  // namespace thinmm::reference
