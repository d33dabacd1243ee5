#include "cli/report/escape.hpp"

#include <array>
#include <bit>
#include <cstdint>

namespace thinmm::report {
namespace {

// The length of the character that text begins with, or 0 if it is malformed or must not be shown.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return lead == '\n' || (lead >= ' ' && lead != 0x7F) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  std::uint32_t code = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if (std::countl_one(static_cast<std::uint8_t>(next)) != 1) return 0;
    code = (code << 6U) | (static_cast<std::uint8_t>(next) & 0x3FU);
  }
  constexpr std::array<std::uint32_t, 5> kLeast{0, 0, 0xA0, 0x800, 0x10000};  // 0x80 to 0x9F are controls
  const bool excluded = (code >= 0xD800 && code <= 0xDFFF) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
  return code < kLeast[length] || excluded ? 0 : length;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    result += length == 0 ? "\uFFFD" : text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

std::string escape_markup(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    result += special ? "&#" + std::to_string(letter) + ";" : std::string(1, letter);
  }
  return result;
}

std::string escape_markdown(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    if (std::string_view("\\`*_[]<>|&~!#$@").find(letter) != std::string_view::npos) result += '\\';
    // Code hosts make links and mentions after escapes are resolved; a word joiner breaks them and does not show.
    if (letter == '/' && result.ends_with(":/")) result += "&#8288;";
    if (letter == '.' && result.ends_with("www")) result += "&#8288;";
    result += letter == '\n' ? ' ' : letter;
    if (letter == '@' || letter == '#') result += "&#8288;";
  }
  return result;
}

}  // namespace thinmm::report
