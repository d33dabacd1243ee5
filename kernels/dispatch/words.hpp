// The bits of text handling that route names and tuning tables share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plan/error.hpp"

namespace thinmm::dispatch {

inline std::string_view excerpt(std::string_view text) { return text.substr(0, 60); }
std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// These throw an Error that quotes the text.
std::pair<std::string_view, std::string_view> key_and_value(std::string_view text);
std::int64_t whole_number(std::string_view key, std::string_view text, std::int64_t least, std::int64_t most);

template <class Known, class Name = std::identity>
std::size_t place_among(std::string_view what, std::string_view word, const Known& known, Name name = {}) {
  if (const auto found = std::ranges::find(known, word, name); found != known.end()) return found - known.begin();
  std::string expected;
  for (const auto& other : known)
    expected.append(expected.empty() ? "; expected " : ", ").append(std::invoke(name, other));
  refuse("Unknown ", what, " \"", excerpt(word), "\"", expected, ".");
}

}  // namespace thinmm::dispatch
