// The forms in which results are shown.
#pragma once

#include <string>

#include "cli/report/results.hpp"

namespace thinmm::report {

// The perf stage alone: the other stages print their own findings.
std::string render_terminal(const Result& result, bool colour);
std::string render_markdown(const Report& report);
std::string render_junit(const Report& report);
std::string render_html(const Report& report);

// What changed beyond noise.
std::string render_comparison(const Report& before, const Report& after, bool colour);

}  // namespace thinmm::report
