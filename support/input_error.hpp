// The error for anything that the user can mend: a file, an option, a name.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace thinmm::support {

// The command prints it and exits with status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  // "file:line: cause", or "file: cause" for line 0.
  InputError(std::string_view file, std::int64_t line, std::string_view cause);
};

// The end of a message about an unknown word: "did you mean 'x'?" if one is close, otherwise the list.
std::string suggest(std::string_view unknown, const std::vector<std::string>& known);

// Text from a user, safe to show in a terminal: in quotes, shortened, control characters escaped.
std::string in_quotes(std::string_view text);

std::string lower_case(std::string_view text);

}  // namespace thinmm::support
