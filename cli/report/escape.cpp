#include "cli/report/escape.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace thinmm::report {

using support::printable;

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

std::string markdown_code_block(std::string_view text, const std::string& indent) {
  const std::string fence(3 + std::ranges::count(text, '`'), '`');
  std::string block = indent + fence + "\n" + indent;
  for (const char letter : printable(text)) block += letter == '\n' ? "\n" + indent : std::string(1, letter);
  return block + "\n" + indent + fence + "\n";
}

}  // namespace thinmm::report
