#include "support/input_error.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace thinmm::support {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

bool continues_utf8(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

}  // namespace

InputError::InputError(std::string_view file, std::int64_t line, std::string_view cause)
    : std::runtime_error(line > 0 ? fmt::format("{}:{}: {}", file, line, cause) : fmt::format("{}: {}", file, cause)) {}

std::string suggest(std::string_view unknown, const std::vector<std::string>& known) {
  const std::string wanted = lower_case(unknown);
  const std::string* closest = nullptr;
  std::size_t least = std::min<std::size_t>(wanted.size(), 3);
  std::string all;
  for (const std::string& word : known) {
    const std::string lowered = lower_case(word);
    const bool abbreviated = wanted.size() >= 3 && lowered.starts_with(wanted);
    const std::size_t distance = abbreviated && lowered != wanted ? 1 : edit_distance(wanted, lowered);
    if (distance < least) {
      least = distance;
      closest = &word;
    }
    all += (all.empty() ? "" : ", ") + word;
  }
  return closest != nullptr ? fmt::format("did you mean '{}'?", *closest) : "expected one of: " + all;
}

std::string in_quotes(std::string_view text) {
  std::size_t shown = std::min<std::size_t>(text.size(), 80);
  while (shown > 0 && shown < text.size() && continues_utf8(text[shown])) --shown;
  std::string result = "'";
  for (const char letter : text.substr(0, shown)) {
    const auto code = static_cast<unsigned char>(letter);
    result += code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return result + (shown < text.size() ? "...'" : "'");
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

}  // namespace thinmm::support
