// Text from users' files and kernels' messages, made safe to show.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace thinmm::support {

// Valid UTF-8 with no control character but the line feed and the tab; anything else becomes U+FFFD.
std::string printable(std::string_view text);

// Printable, with spaces for line feeds and tabs, so that a name cannot pose as a line of ours.
std::string one_line(std::string_view text);

// Of printable text.
std::size_t count_characters(std::string_view text);

}  // namespace thinmm::support
