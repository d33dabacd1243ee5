// Small SVG charts of a quantity against M. Their colours come from report.css.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/report/results.hpp"

namespace thinmm::report {

struct Mark {
  std::int64_t m = 0;
  Estimate y;
};

struct Series {
  enum class Style : std::uint8_t {
    kLine,
    kBand,    // a line within its interval
    kDots,    // each with its interval
    kSpecks,  // for hundreds of marks that need not form a curve
    kDashes   // a short level stroke at each mark
  };

  Style style = Style::kLine;
  std::string css_class;
  std::vector<Mark> marks;
};

struct Chart {
  std::string title;
  std::string y_unit;
  bool logarithmic = false;
  // The y axis covers these and every mark.
  double y_low = 0;
  double y_high = 0;
  bool rule_at_one = false;
  std::vector<Series> series;
};

std::string draw_chart(const Chart& chart);

std::string draw_error_map(const ErrorMap& map);

}  // namespace thinmm::report
