#include "cli/values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "support/input_error.hpp"

namespace thinmm::cli {
namespace {

template <typename Value, typename... Base>
std::optional<Value> read_whole(std::string_view word, Base... base) {
  Value value{};
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value, base...);
  return error == std::errc{} && end == word.end() ? std::optional(value) : std::nullopt;
}

[[noreturn]] void refuse(std::string_view option, std::string_view word, std::string_view wanted) {
  throw support::InputError(fmt::format("{}: {} is not {}", option, support::in_quotes(word), wanted));
}

}  // namespace

std::int64_t parse_integer(std::string_view option, std::string_view word, std::int64_t min, std::int64_t max) {
  if (const auto value = read_whole<std::int64_t>(word); value && *value >= min && *value <= max) return *value;
  refuse(option, word, fmt::format("a whole number from {} to {}", min, max));
}

double parse_number(std::string_view option, std::string_view word, double min, double max) {
  if (const auto value = read_whole<double>(word); value && *value >= min && *value <= max) return *value;
  refuse(option, word, fmt::format("a number from {} to {}", min, max));
}

std::uint64_t parse_seed(std::string_view option, std::string_view word) {
  const bool hexadecimal = word.starts_with("0x");
  if (const auto seed = read_whole<std::uint64_t>(word.substr(hexadecimal ? 2 : 0), hexadecimal ? 16 : 10)) {
    return *seed;
  }
  refuse(option, word, "a whole number from 0 to 2^64 - 1");
}

double parse_seconds(std::string_view option, std::string_view word) {
  constexpr std::array<std::pair<std::string_view, double>, 5> kUnits{
      {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}}};
  constexpr double kLongest = 1000 * 3600.0;
  const std::size_t digits = std::min(word.find_first_not_of("0123456789."), word.size());
  const double amount = read_whole<double>(word.substr(0, digits)).value_or(0);
  for (const auto& [unit, seconds] : kUnits) {
    if (word.substr(digits) == unit && amount > 0 && amount * seconds <= kLongest) return amount * seconds;
  }
  refuse(option, word, "a time such as 500ms, 90s, 10m or 2h, above zero and up to 1000h");
}

Shard parse_shard(std::string_view option, std::string_view word) {
  if (const std::size_t slash = word.find('/'); slash != std::string_view::npos) {
    const int index = read_whole<int>(word.substr(0, slash)).value_or(-1);
    const int count = read_whole<int>(word.substr(slash + 1)).value_or(0);
    if (count > 0 && index >= 0 && index <= count) return {.index = index % count, .count = count};
  }
  refuse(option, word, "a shard such as 2/8");
}

}  // namespace thinmm::cli
