#include "cli/report/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/report/escape.hpp"

namespace thinmm::report {
namespace {

constexpr double kWidth = 240;
constexpr double kHeight = 176;
constexpr double kLeft = 38;
constexpr double kRight = kWidth - 8;
constexpr double kTop = 8;
constexpr double kBottom = kHeight - 22;
constexpr double kInset = 8;  // keeps the outer marks off the frame

// 1, 2 or 5 times a power of ten.
double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

class Axes {
 public:
  explicit Axes(const Chart& chart)
      : logarithmic_(chart.logarithmic), low_(scaled(chart.y_low)), high_(scaled(chart.y_high)) {
    for (const Series& series : chart.series) {
      for (const Mark& mark : series.marks) {
        first_m_ = std::min(first_m_, octave(mark.m));
        last_m_ = std::max(last_m_, octave(mark.m));
        low_ = std::min(low_, scaled(mark.y.value));
        high_ = std::max(high_, scaled(mark.y.value));
      }
    }
    const double least_step = std::max(high_ - low_, 1e-3) / 5;
    step_ = logarithmic_ ? std::ceil(least_step) : round_step(least_step);
    low_ = std::floor(low_ / step_) * step_;
    high_ = std::max(std::ceil(high_ / step_) * step_, low_ + step_);
  }

  [[nodiscard]] double x(std::int64_t m) const {
    const double share = last_m_ > first_m_ ? (octave(m) - first_m_) / (last_m_ - first_m_) : 0.5;
    return std::lerp(kLeft + kInset, kRight - kInset, share);
  }

  [[nodiscard]] double y(double value) const { return y_of_scaled(scaled(value)); }

  [[nodiscard]] bool shows(double value) const { return scaled(value) >= low_ && scaled(value) <= high_; }

  [[nodiscard]] std::string grid(const std::string& unit) const {
    std::string svg;
    for (int i = 0; i <= std::lround((high_ - low_) / step_); ++i) {
      const double tick = low_ + (i * step_);
      svg +=
          fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}{}</text>)",
                      kLeft, y_of_scaled(tick), kRight, kLeft - 5, y_of_scaled(tick) + 3.5, label(tick), unit);
    }
    const int stride = last_m_ - first_m_ > 4 ? 2 : 1;
    for (auto power = static_cast<int>(std::ceil(first_m_)); power <= last_m_; power += stride) {
      const std::int64_t m = std::int64_t{1} << static_cast<unsigned>(power);
      svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x(m), kBottom + 15, m);
    }
    return svg + fmt::format(R"(<text x="{}" y="{}" text-anchor="end">M</text>)", kLeft - 8, kBottom + 15);
  }

 private:
  static double octave(std::int64_t m) { return std::log2(std::clamp(static_cast<double>(m), 1.0, 0x1p30)); }

  [[nodiscard]] std::string label(double tick) const {
    if (logarithmic_ && std::abs(tick) > 2) return fmt::format("1e{:g}", tick);
    return fmt::format("{:g}", logarithmic_ ? std::pow(10, tick) : tick);
  }

  // An exact result and an infinite error both have to land on the chart.
  [[nodiscard]] double scaled(double value) const {
    return logarithmic_ ? std::log10(std::clamp(value, 1e-4, 1e4)) : std::clamp(value, 0.0, 1e12);
  }

  [[nodiscard]] double y_of_scaled(double value) const {
    return std::lerp(kBottom, kTop, std::clamp((value - low_) / (high_ - low_), 0.0, 1.0));
  }

  bool logarithmic_;
  double low_;
  double high_;
  double step_ = 1;
  double first_m_ = 30;
  double last_m_ = 0;
};

std::string corners(const std::vector<Mark>& marks, double Estimate::* part, const Axes& axes) {
  std::string text;
  for (const Mark& mark : marks) text += fmt::format("{:.1f},{:.1f} ", axes.x(mark.m), axes.y(mark.y.*part));
  return text;
}

// A bar at an interval's end, or an arrowhead where the interval goes on beyond the frame.
std::string draw_end(double x, double value, int inwards, const Axes& axes) {
  if (axes.shows(value)) return fmt::format("M{:.1f} {:.1f}h6", x - 3, axes.y(value));
  return fmt::format("M{:.1f} {:.1f}l3 {}l3 {}", x - 3, axes.y(value) + inwards, -inwards, inwards);
}

std::string draw_series(const Series& series, const Axes& axes) {
  using Style = Series::Style;
  std::string svg;
  if (series.style == Style::kBand) {
    svg += fmt::format(R"(<polygon points="{}{}"/>)", corners(series.marks, &Estimate::high, axes),
                       corners({series.marks.rbegin(), series.marks.rend()}, &Estimate::low, axes));
  }
  const bool is_line = series.style == Style::kLine || series.style == Style::kBand;
  if (is_line) svg += fmt::format(R"(<polyline points="{}"/>)", corners(series.marks, &Estimate::value, axes));
  for (const Mark& mark : series.marks) {
    const double x = axes.x(mark.m);
    const double y = axes.y(mark.y.value);
    if (series.style == Style::kDashes) {
      svg += fmt::format(R"(<path d="M{:.1f} {:.1f}h12"><title>M={}: {:.4g}</title></path>)", x - 6, y, mark.m,
                         mark.y.value);
    } else if (series.style == Style::kSpecks) {
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="1.2"/>)", x, y);
    } else if (!is_line || series.marks.size() == 1) {
      svg += fmt::format(
          R"(<path style="fill:none" d="{0}M{3:.1f} {1:.1f}V{2:.1f}"/><circle cx="{3:.1f}" cy="{4:.1f}" r="2.4">)"
          R"(<title>M={5}: {6:.4g} [{7:.4g}, {8:.4g}]</title></circle>)",
          draw_end(x, mark.y.low, -5, axes) + draw_end(x, mark.y.high, 5, axes), axes.y(mark.y.low),
          axes.y(mark.y.high), x, y, mark.m, mark.y.value, mark.y.low, mark.y.high);
    }
  }
  return fmt::format(R"(<g class="{}">{}</g>)", series.css_class, svg);
}

}  // namespace

std::string draw_chart(const Chart& chart) {
  const Axes axes(chart);
  std::string svg = axes.grid(chart.y_unit);
  if (chart.rule_at_one) svg += fmt::format(R"(<path class="rule" d="M{} {:.1f}H{}"/>)", kLeft, axes.y(1), kRight);
  for (const Series& series : chart.series) svg += draw_series(series, axes);
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">{3}</svg></figure>)"
      "\n",
      escape_markup(chart.title), kWidth, kHeight, svg);
}

std::string draw_error_map(const ErrorMap& map) {
  if (map.cells.empty()) return "";
  // A path for each shade: a rectangle for each of thousands of cells would make the page heavy.
  std::string near;
  std::string beyond;
  std::string far;
  for (std::int64_t i = 0; i < std::ssize(map.cells); ++i) {
    const double ratio = map.cells[i];
    if (ratio <= 0.5) continue;
    std::string& shade = ratio <= 1 ? near : (ratio <= 10 ? beyond : far);
    shade += fmt::format("M{} {}h1v1h-1z", i % map.cols, i / map.cols);
  }
  return fmt::format(
      R"(<figure class="map"><svg viewBox="0 0 {0} {1}" preserveAspectRatio="none" height="{2}" style="max-width: {8}px" role="img" )"
      R"(aria-label="Where in y the errors lie"><path class="near" d="{3}"/><path class="beyond" d="{4}"/>)"
      R"(<path class="far" d="{5}"/></svg><figcaption>y[{6}, {7}], row 0 at the top. Error: )"
      R"(<i class="key near"></i>over half its bound<i class="key beyond"></i>over its bound)"
      R"(<i class="key far"></i>over ten times its bound</figcaption></figure>)",
      map.cols, map.rows, std::clamp<std::int64_t>(map.rows * 8, 32, 256), near, beyond, far, map.m, map.n,
      std::clamp<std::int64_t>(map.cols * 8, 32, 1024));
}

}  // namespace thinmm::report
