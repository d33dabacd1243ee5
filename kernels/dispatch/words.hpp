// The bits of text handling that route names and tuning tables share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace thinmm::dispatch {

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// These throw an Error that quotes the text.
std::pair<std::string_view, std::string_view> key_and_value(std::string_view text);
std::int64_t whole_number(std::string_view key, std::string_view text, std::int64_t least, std::int64_t most);
[[noreturn]] void unknown_word(std::string_view what, std::string_view word,
                               const std::vector<std::string_view>& known);

}  // namespace thinmm::dispatch
