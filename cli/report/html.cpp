// One page with no script and nothing to fetch.
#include <fmt/core.h>

#include <algorithm>

#include "cli/report/chart.hpp"
#include "cli/report/escape.hpp"
#include "cli/report/render.hpp"
#include "cli/report/tables.hpp"
#include "embedded/style.hpp"

namespace thinmm::report {
namespace {

using Style = Series::Style;

Mark exactly(std::int64_t m, double value) { return {m, {value, value, value}}; }

std::string layer_of(const Shape& shape) { return shape.figure.layer; }

std::string key(const char* css_class, const std::string& meaning) {
  return fmt::format(R"(<i class="key {}"></i>{})", css_class, escape_markup(meaning));
}

std::string section(const std::string& title, const std::string& body) {
  return body.empty() ? "" : fmt::format("<section><h2>{}</h2>\n{}</section>\n", title, body);
}

std::string charts_section(const std::string& title, const std::string& legend, const std::vector<Chart>& charts) {
  if (charts.empty()) return "";
  std::string figures;
  for (const Chart& chart : charts) figures += draw_chart(chart);
  return section(title, fmt::format("<p>{}</p>\n<div class=\"charts{}\">\n{}</div>", legend,
                                    charts.size() == 1 ? " lone" : "", figures));
}

std::string table_section(const Table& table) {
  if (table.rows.empty()) return "";
  const auto line = [&](const Row& row, const char* tag) {
    std::string html = row.verdict == Verdict::kPassed ? "<tr>" : "<tr class=\"" + verdict_name(row.verdict) + "\">";
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      html += fmt::format(R"(<{0} class="{1}">{2}</{0}>)", tag, table.alignment[i], escape_markup(row.cells[i]));
    }
    return html + "</tr>\n";
  };
  std::string html = line({table.header}, "th");
  for (const Row& row : table.rows) html += line(row, "td");
  return section(table.title, "<div class=\"scroll\"><table>\n" + html + "</table></div>");
}

std::string header(const Report& report) {
  std::string score;
  if (report.perf && report.perf->score) {
    const Figure& figure = *report.perf->score;
    score = fmt::format(R"(<p class="score"><b>{:.3f}&times;</b>{} against {}, 95% interval {:.3f} to {:.3f}{}</p>)",
                        figure.speedup.value, score_name(*report.perf), escape_markup(report.perf->baseline),
                        figure.speedup.low, figure.speedup.high,
                        figure.floor ? fmt::format(", floor {:.3f}", *figure.floor) : "");
  }
  std::string facts;
  for (const Fact& fact : verdict_facts(report))
    facts += fmt::format("<p>{}: {}</p>", fact.name, escape_markup(fact.value));
  return fmt::format(
      "<header><div><h1>thinmm {}: <span class=\"{}\">{}</span></h1><p>{}, {:.1f} s</p>{}</div>{}</header>\n",
      escape_markup(report.command), verdict_name(report.verdict), escape_markup(verdict_text(report)),
      escape_markup(run_text(report)), report.seconds, facts, score);
}

// Without its particulars, which follow a colon or a bracket. Empty if it names none.
std::string cause_of(const Failure& failure) {
  constexpr std::string_view kHeading = "\nlikely cause: ";
  const std::size_t heading = failure.message.find(kHeading);
  if (heading == std::string::npos) return "";
  const std::string cause = failure.message.substr(heading + kHeading.size());
  return cause.substr(0, std::min(cause.find_first_of(":\n"), cause.find(" (")));
}

std::string failure_card(const std::string& title, const Failure& failure) {
  std::string html = fmt::format("<h3 class=\"failed\">{}</h3><p>{}</p><pre>{}</pre>", escape_markup(title),
                                 escape_markup(failure.test_case), escape_markup(failure_text(failure)));
  if (failure.error_map) html += draw_error_map(*failure.error_map);
  if (!failure.rerun.empty()) html += fmt::format("<pre>{}</pre>\n", escape_markup(failure.rerun));
  return html;
}

// One fault fails many checks, so the first failure of each cause is shown and the others are folded.
std::string failures_section(const Report& report) {
  struct Card {
    std::string group;
    std::string html;
  };
  std::vector<Card> cards;
  for (const Check& check : all_checks(report)) {
    for (const Failure& failure : check.failures) {
      const std::string cause = cause_of(failure);
      cards.push_back({cause.empty() ? std::to_string(cards.size()) : cause,
                       failure_card(joined({cause, failure_title(check, failure)}, ", in "), failure)});
    }
  }
  std::string html;
  for (const std::vector<Card>& group : by_layer(cards, &Card::group)) {
    html += group.front().html;
    if (group.size() == 1) continue;
    html += fmt::format("<details><summary>{} more with this cause</summary>", group.size() - 1);
    for (std::size_t i = 1; i < group.size(); ++i) html += group[i].html;
    html += "</details>\n";
  }
  return section("Failures", html);
}

std::string list_section(const std::string& title, const std::vector<std::string>& items, Verdict colour) {
  std::string html;
  for (const std::string& item : items) html += "<li>" + escape_markup(item) + "</li>\n";
  return html.empty() ? "" : section(title, fmt::format(R"(<ul class="{}">{}</ul>)", verdict_name(colour), html));
}

Chart speedup_chart(const std::string& title, const std::vector<Figure>& scored, const std::vector<Figure>& sweep) {
  Series line{Style::kLine, "candidate"};
  Series floors{Style::kDashes, "floor"};
  for (const Figure& figure : scored) {
    line.marks.push_back({figure.m, figure.speedup});
    if (figure.floor) floors.marks.push_back(exactly(figure.m, *figure.floor));
  }
  const Series dots{Style::kDots, "candidate", line.marks};
  Series sweep_floor{Style::kLine, "floor"};
  if (!sweep.empty()) line = {Style::kBand, "sweep"};
  for (const Figure& figure : sweep) {
    line.marks.push_back({figure.m, figure.speedup});
    if (figure.floor) sweep_floor.marks.push_back(exactly(figure.m, *figure.floor));
  }
  return {.title = title,
          .y_unit = "&times;",
          .y_low = 0.95,
          .y_high = 1.25,
          .rule_at_one = true,
          .series = {sweep_floor, floors, line, dots}};
}

std::string model_section(const Result& result) {
  if (!result.model || result.loads.empty()) return "";
  Chart step = speedup_chart("all matrices of a decode step", result.loads, {});
  Series past_the_gain{Style::kDots, "floor"};
  for (const Figure& load : result.loads) {
    if (result.model->no_gain_from && load.m >= *result.model->no_gain_from)
      past_the_gain.marks.push_back({load.m, load.speedup});
  }
  step.series.push_back(past_the_gain);
  return charts_section("The model's speedup by batch",
                        escape_markup(gain_text(result)) + key("candidate", "median and 95% interval") +
                            (past_the_gain.marks.empty() ? "" : key("floor", "no gain")),
                        {step});
}

std::string speedup_section(const Result& result) {
  std::map<std::string, std::vector<Figure>> sweeps;
  for (const Figure& figure : result.sweep) sweeps[figure.layer].push_back(figure);
  std::vector<Chart> charts;
  for (const std::vector<Shape>& shapes : by_layer(result.shapes, layer_of)) {
    const std::string& layer = shapes.front().figure.layer;
    std::vector<Figure> scored;
    scored.reserve(shapes.size());
    for (const Shape& shape : shapes) scored.push_back(shape.figure);
    charts.push_back(speedup_chart(layer, scored, sweeps[layer]));
  }
  if (charts.empty() && !result.loads.empty()) charts.push_back(speedup_chart("decode step", result.loads, {}));
  return charts_section(result.host ? "Speedup (host figures)" : "Speedup",
                        "Against " + escape_markup(result.baseline) + ", by the number of tokens." +
                            key("candidate", "median and 95% interval") +
                            (result.sweep.empty() ? "" : key("sweep", "every M")) + key("floor", "floor"),
                        charts);
}

std::string time_section(const Result& result) {
  std::vector<Chart> charts;
  for (const std::vector<Shape>& shapes : by_layer(result.shapes, layer_of)) {
    Series baseline{Style::kLine, "baseline"};
    Series candidate{Style::kLine, "candidate"};
    Series limit{Style::kLine, "limit"};
    for (const Shape& shape : shapes) {
      baseline.marks.push_back(exactly(shape.figure.m, shape.figure.baseline_us));
      candidate.marks.push_back(exactly(shape.figure.m, shape.figure.candidate_us));
      if (shape.limit_us() > 0) limit.marks.push_back(exactly(shape.figure.m, shape.limit_us()));
    }
    charts.push_back(
        {.title = fmt::format("{}, {} \u00D7 {}", shapes.back().figure.layer, shapes.back().n, shapes.back().k),
         .series = {baseline, limit, candidate, {Style::kDots, "candidate", candidate.marks}}});
  }
  const std::string legend = "In microseconds." + key("baseline", result.baseline) + key("candidate", "candidate");
  if (result.host) return charts_section("Time (host figures)", legend, charts);
  return charts_section("Time against the limit",
                        legend + key("limit", "a pure read of the same bytes, or the arithmetic if that takes longer"),
                        charts);
}

std::string error_section(const Report& report, const std::vector<Shape>& shapes) {
  if (!report.check) return "";
  std::vector<Chart> charts;
  for (std::vector<ErrorPoint> points : by_layer(report.check->errors, &ErrorPoint::layer)) {
    std::ranges::sort(points, {}, &ErrorPoint::m);
    Series errors{Style::kSpecks, "candidate"};
    Series beyond{Style::kDots, "floor"};
    for (const ErrorPoint& point : points) {
      if (point.m < 1) continue;
      errors.marks.push_back(exactly(point.m, point.ratio));
      if (point.ratio > 1) beyond.marks.push_back(errors.marks.back());
    }
    charts.push_back({.title = points.front().layer,
                      .logarithmic = true,
                      .y_low = 0.1,
                      .y_high = 10,
                      .rule_at_one = true,
                      .series = {errors, beyond}});
  }
  // Each layer below its own charts of speed.
  std::map<std::string, std::size_t> places;
  for (const Shape& shape : shapes) places.try_emplace(shape.figure.layer, places.size());
  for (const Chart& chart : charts) places.try_emplace(chart.title, places.size());
  std::ranges::sort(charts, {}, [&](const Chart& chart) { return places.at(chart.title); });
  return charts_section("Error against its bound",
                        "The worst error at each M as a share of its bound, which is the dashed line." +
                            key("candidate", "error") + key("floor", "beyond the bound"),
                        charts);
}

std::string method_section(const Result& result) {
  std::string html;
  for (const Fact& fact : method_facts(result)) {
    html += fmt::format("<dt>{}</dt><dd>{}</dd>\n", fact.name, escape_markup(fact.value));
  }
  return html.empty() ? "" : section("Method and environment", "<dl>" + html + "</dl>");
}

}  // namespace

std::string render_html(const Report& report) {
  const Result perf = report.perf.value_or(Result{});
  std::string body = header(report) + failures_section(report) +
                     list_section("Why the perf stage did not pass", perf.reasons, perf.verdict) +
                     list_section("Warnings", perf.warnings, Verdict::kInconclusive) + model_section(perf) +
                     speedup_section(perf) + time_section(perf) + error_section(report, perf.shapes);
  for (const auto make : {loads_table, large_matrices_table, sweep_table, shapes_table, profile_table}) {
    body += table_section(make(perf));
  }
  body += table_section(checks_table(report)) + method_section(perf);
  return fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
      "<title>{}: {}</title>\n<style>\n{}</style>\n</head>\n<body>\n{}</body>\n</html>\n",
      escape_markup(report.candidate), verdict_name(report.verdict), embedded::kStyle.front().second, body);
}

}  // namespace thinmm::report
