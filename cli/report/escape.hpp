// Keeps text from users' files and kernels' messages as text in each format.
#pragma once

#include <string>
#include <string_view>

namespace thinmm::report {

// For XML and HTML, in elements and in quoted attributes.
std::string escape_markup(std::string_view text);

// On one line, with no markup, link or mention.
std::string escape_markdown(std::string_view text);

// Fenced, so that it can be copied as it stands. Each line starts with the indent.
std::string markdown_code_block(std::string_view text, const std::string& indent);

}  // namespace thinmm::report
