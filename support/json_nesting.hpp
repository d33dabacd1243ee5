#pragma once

#include <string>
#include <string_view>

#include "support/input_error.hpp"

namespace thinmm::support {

// Call it before parsing: a file of nothing but brackets would take sixty times its size. The parser's own callback
// could count the depth too, but makes parsing quadratic.
inline void refuse_deep_nesting(std::string_view text, const std::string& file, int max_depth) {
  int depth = 0;
  bool in_string = false;
  bool escaped = false;
  for (const char letter : text) {
    if (letter == '"' && !escaped) in_string = !in_string;
    escaped = in_string && letter == '\\' && !escaped;
    if (in_string) continue;
    if (letter == ']' || letter == '}') --depth;
    if ((letter == '[' || letter == '{') && ++depth > max_depth) {
      throw InputError(file, 0, "its JSON is nested deeper than the limit of " + std::to_string(max_depth));
    }
  }
}

}  // namespace thinmm::support
