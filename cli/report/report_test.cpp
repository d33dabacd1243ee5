#include <gmock/gmock.h>

#include <ctime>
#include <functional>
#include <nlohmann/json.hpp>

#include "cli/report/chart.hpp"
#include "cli/report/render.hpp"
#include "support/input_error.hpp"
#include "support/testing/scratch.hpp"

namespace thinmm::report {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Later releases must read this as it stands.
constexpr const char* kVersion1 = R"({
  "format": "thinmm-results", "version": 1, "command": "gate", "verdict": "failed", "candidate": "mine.cu",
  "workload": "muse", "device": "cuda", "device_name": "NVIDIA H200", "seed": 1, "seconds": 9.5, "new key": [],
  "check": {
    "checks": [
      {"name": "every-m", "verdict": "failed", "cases": 7, "failures": [
        {"case": "m=2", "message": "last row only", "rerun": "thinmm replay a.json",
         "error_map": {"m": 2, "n": 3, "rows": 2, "cols": 3, "cells": [0.1, 0.1, 0.7, 2, 0.1, null]}}]},
      {"name": "graphs", "verdict": "skipped", "note": "needs a GPU"}],
    "errors": [{"layer": "o", "m": 1, "ratio": 0}, {"layer": "o", "m": 2, "ratio": null}]},
  "fuzz": {"verdict": "passed", "cases": 40},
  "perf": {
    "verdict": "inconclusive", "mode": "cold", "baseline": "stock", "workload": "muse", "floors": "f.toml",
    "reasons": ["o M=8 cannot be told"], "environment": {"card": "NVIDIA H200"},
    "score": {"speedup": {"value": 1.5, "low": 1.49, "high": 1.51}, "raw_speedup": 1.4, "floor": 1.35},
    "loads": [{"m": 8, "speedup": {"value": 1.5, "low": 1.48, "high": 1.52}, "baseline_us": 9, "candidate_us": 6}],
    "shapes": [{"n": 8192, "k": 1024, "read_us": 4.5, "route": "stream", "figure": {"layer": "o", "m": 8,
      "speedup": {"value": 1.5, "low": 1.48, "high": 1.52}, "baseline_us": 9, "candidate_us": 6, "floor": 1.49}}]}
})";

Report sample_report() { return parse_report(kVersion1, "r.json"); }

// Every key that version 1 wrote for the check and fuzz stages.
constexpr const char* kEveryKey = R"({
  "format": "thinmm-results", "version": 1, "thinmm": "0.1.0", "command": "gate", "verdict": "failed", "candidate": "a",
  "workload": "w", "device": "host", "device_name": "host", "seed": 2, "seconds": 3.0,
  "check": {"verdict": "failed", "seconds": 1.0, "level": "strict", "routes": ["r"], "not_run": 4,
    "errors": [{"layer": "o", "m": 1, "ratio": null, "whole": 0.1, "row": 0.2, "probe": 0.3, "element": null}],
    "checks": [{"name": "n", "verdict": "failed", "cases": 1, "skipped": 2, "calls": 3, "seconds": 0.5, "note": "x",
      "failures": [{"case": "c", "kind": "row", "message": "m", "rerun": "r",
                    "error_map": {"m": 1, "n": 2, "rows": 1, "cols": 2, "cells": [0.5, null]}}]}]},
  "fuzz": {"verdict": "failed", "seconds": 2.0, "cases": 5, "skipped": 6, "routes": {"r": 7},
    "properties": [{"name": "scaling", "cases": 5, "skipped": 6}], "m_classes": [{"m": "2-8", "calls": 9}],
    "failures": [{"property": "scaling", "case": "c", "kind": "whole", "message": "m", "note": "it fails 3 times in 20",
                  "rerun": "thinmm replay 'a#1@b/`c`.json'"}]}
})";

TEST(Reports, NoKeyIsLostBetweenReadingAndWriting) {
  nlohmann::json saved = nlohmann::json::parse(render_json(parse_report(kEveryKey, "r.json")));
  saved.erase("skip");
  saved.erase("not_covered");
  EXPECT_EQ(saved, nlohmann::json::parse(kEveryKey));
}

TEST(Reports, TimingsSurviveBeingSaved) {
  const std::string text = render_json(sample_report());
  const nlohmann::json saved = nlohmann::json::parse(text).at("perf");
  EXPECT_EQ(saved["shapes"][0]["figure"]["floor"], 1.49);
  EXPECT_FALSE(saved["loads"][0].contains("floor"));
  EXPECT_EQ(render_json(parse_report(text, "r.json")), text);
}

TEST(Reports, AFuzzFailureKeepsItsPropertyAndItsNote) {
  for (const auto render : {render_markdown, render_html, render_junit}) {
    EXPECT_THAT(render(parse_report(kEveryKey, "r.json")),
                AllOf(HasSubstr("scaling"), HasSubstr("it fails 3 times in 20")));
  }
}

TEST(Reports, ThePageFoldsFailuresOfOneCause) {
  Report report = sample_report();
  const auto caused_by = [](const std::string& cause) { return Failure{.message = "wrong\nlikely cause: " + cause}; };
  report.check->checks = {{.name = "edges", .failures = {caused_by("a dropped tail: after 8"), caused_by("a race")}},
                          {.name = "bias", .failures = {caused_by("a dropped tail (seen before shrinking)"), {}, {}}}};
  const std::string page = render_html(report);
  EXPECT_THAT(page, HasSubstr(R"(1 more with this cause</summary><h3 class="failed">a dropped tail, in bias<)"));
  EXPECT_EQ(page.find("<details>"), page.rfind("<details>"));
}

TEST(Reports, AnIntervalThatLeavesTheChartEndsInAnArrow) {
  const auto up_to = [](double high) {
    return draw_chart({.y_low = 1, .y_high = 2, .series = {{Series::Style::kDots, "a", {{8, {1.5, 1.4, high}}}}}});
  };
  EXPECT_THAT(up_to(9), HasSubstr("l3 -5l3 5"));
  EXPECT_THAT(up_to(1.6), Not(HasSubstr("l3 ")));
}

TEST(Reports, TheReplayCommandCanBeCopiedFromMarkdown) {
  EXPECT_THAT(render_markdown(parse_report(kEveryKey, "r.json")),
              HasSubstr("\n    `````\n    thinmm replay 'a#1@b/`c`.json'\n    `````\n"));
}

// The CPU time of a job of ten times that size, over that of the size itself.
double growth_of(const std::function<void(int size)>& job, int size) {
  const auto cpu_time = [&](int count) {
    const std::clock_t start = std::clock();
    job(count);
    return static_cast<double>(std::clock() - start);
  };
  const double large = cpu_time(10 * size);
  return large / cpu_time(size);
}

TEST(Reports, ReadingTenTimesTheResultsTakesAboutTenTimesAsLong) {
  const auto read = [](int points) {
    std::string text = R"({"format": "thinmm-results", "version": 1, "verdict": "passed", "perf": {"sweep": [{})";
    for (int i = 1; i < points; ++i) text += ", {}";
    EXPECT_EQ(parse_report(text + "]}}", "r.json").perf->sweep.size(), static_cast<std::size_t>(points));
  };
  EXPECT_LT(growth_of(read, 2000), 35);
}

TEST(Reports, ShowingTenTimesTheLayersTakesAboutTenTimesAsLong) {
  const auto show = [](int layers) {
    Report report = sample_report();
    for (int i = 0; i < layers; ++i) report.perf->sweep.push_back({.layer = std::to_string(i), .m = 1});
    EXPECT_THAT(render_html(report) + render_comparison(report, report, false), HasSubstr("within noise"));
  };
  EXPECT_LT(growth_of(show, 600), 35);
}

TEST(Reports, WhatIsNoResultIsRefusedByName) {
  const test::Scratch scratch;
  const auto refuses = [&](const std::string& text, const ::testing::Matcher<std::string>& message) {
    EXPECT_THAT([&] { read_report(scratch.write("r.json", text)); },
                ::testing::ThrowsMessage<support::InputError>(message));
  };
  refuses("{\"format\": ", AllOf(HasSubstr("r.json"), HasSubstr("not JSON")));
  refuses("[1]", HasSubstr("no file of results"));
  refuses(std::string(100'000, '['), HasSubstr("nested deeper"));
  refuses(R"({"format": "thinmm-results", "version": 2})", HasSubstr("its version is 2"));
  std::string lying = kVersion1;
  refuses(lying.replace(lying.find("\"rows\": 2"), 9, "\"rows\": 5"), HasSubstr("error_map"));
}

TEST(Reports, TheTerminalShowsFiguresLimitAndFloorAndColoursOnlyIfAsked) {
  const Result result = *sample_report().perf;
  EXPECT_THAT(
      render_terminal(result, false),
      AllOf(::testing::ContainsRegex("o +8 +9.00 +6.00 +1.500 .1.480, 1.520. +0.000 +4.50 +75% +1.490 inconclusive"),
            HasSubstr("score 1.500 [1.490, 1.510] against stock, raw 1.400, floor 1.350 ok"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(render_terminal(result, true), HasSubstr("\x1b[33m"));
}

TEST(Reports, HostFiguresAndMissingFloorsAreCalledThat) {
  Report report = sample_report();
  report.perf->host = true;
  report.perf->floors.clear();
  for (const std::string& text : {render_terminal(*report.perf, false), render_markdown(report), render_html(report)}) {
    EXPECT_THAT(text, AllOf(HasSubstr("host score"), HasSubstr("host figures"), HasSubstr("none for this candidate")));
  }
}

TEST(Reports, JunitCountsFailuresSkipsAndInconclusiveFloors) {
  EXPECT_THAT(render_junit(sample_report()),
              AllOf(HasSubstr(R"(name="thinmm.check" tests="2" failures="1" errors="0" skipped="1")"),
                    HasSubstr(R"(name="thinmm.fuzz" tests="1" failures="0")"),
                    HasSubstr(R"(name="thinmm.perf" tests="3" failures="2")"),
                    HasSubstr(R"(<failure type="inconclusive")"), HasSubstr("thinmm replay a.json")));
}

TEST(Reports, ThePageHasEveryChartAndFetchesNothing) {
  EXPECT_THAT(render_html(sample_report()),
              AllOf(HasSubstr("<h2>Speedup"), HasSubstr("<h2>Time against the limit"), HasSubstr("<h2>Error against"),
                    HasSubstr(R"(class="near" d="M2 0h1v1h-1z")"), HasSubstr(R"(class="beyond" d="M0 1h1v1h-1z")"),
                    HasSubstr(R"(class="far" d="M2 1h1v1h-1z")"),
                    Not(::testing::ContainsRegex("<script|src=|href=|url\\(|=\"[-0-9.,MVHh ]*(nan|inf)"))));
}

TEST(Reports, NamesStayText) {
  const std::string name = "<b>\"x\"&|[a](http://b)\x1b[2J\xFF";
  Report report = sample_report();
  report.candidate = report.workload = report.device_name = report.command = report.check->errors[0].layer = name;
  report.check->checks[0].name = report.check->checks[0].note = name;
  report.check->checks[0].failures[0] = {.test_case = name, .message = name, .property = name, .note = name};
  report.error = name;
  report.skip = report.not_covered = {name};
  Result& perf = *report.perf;
  perf.baseline = perf.floors = perf.shapes[0].figure.layer = perf.reasons[0] = name;
  perf.profile = {{.layer = name, .kernels = {{.name = name}}}};

  const auto is_inert = AllOf(Not(HasSubstr("\x1b")), Not(HasSubstr("\xFF")));
  EXPECT_THAT(render_terminal(perf, false), AllOf(is_inert, HasSubstr("<b>\"x\"")));
  EXPECT_THAT(render_comparison(sample_report(), report, false), is_inert);
  for (const std::string& markup : {render_html(report), render_junit(report)}) {
    EXPECT_THAT(markup, AllOf(is_inert, Not(HasSubstr("<b>\"")), Not(HasSubstr("\"x\"")), HasSubstr("&#60;b&#62;")));
  }
  EXPECT_THAT(render_markdown(report), AllOf(is_inert, Not(::testing::ContainsRegex("[^\\](<b>|\\|\\[a)|http://"))));
}

TEST(Reports, ComparisonListsOnlyWhatChangedBeyondNoise) {
  Report after = sample_report();
  after.perf->shapes[0].figure.speedup = {1.35, 1.33, 1.37};
  after.perf->shapes[0].route = "tile";
  after.perf->loads[0].speedup = {1.475, 1.455, 1.495};
  after.perf->score->speedup = {1.53, 1.52, 1.54};
  EXPECT_THAT(render_comparison(sample_report(), after, false),
              AllOf(::testing::ContainsRegex("\n  o M=8 [^\n]*-10.0%"), ::testing::ContainsRegex("score [^\n]*\\+2.0%"),
                    ::testing::ContainsRegex("route of o M=8 +stream +tile"), Not(HasSubstr("load M=8")),
                    HasSubstr("1 faster, 1 slower, 1 within noise")));
}

}  // namespace
}  // namespace thinmm::report
