#include "support/text.hpp"

#include <utf8.h>

#include <algorithm>

namespace thinmm::support {

std::string printable(std::string_view text) {
  const auto is_forbidden = [](char32_t code) {
    const bool control = code < U' ' || (code >= 0x7F && code < 0xA0);
    return (control && code != U'\n' && code != U'\t') || code == 0xFFFE || code == 0xFFFF;  // XML refuses those two
  };
  std::u32string codes = utf8::utf8to32(utf8::replace_invalid(text));
  std::ranges::replace_if(codes, is_forbidden, U'\uFFFD');
  return utf8::utf32to8(codes);
}

std::string one_line(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace_if(line, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  return line;
}

std::size_t count_characters(std::string_view text) { return utf8::distance(text.begin(), text.end()); }

}  // namespace thinmm::support
