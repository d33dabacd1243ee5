// What the reports say, as unescaped text, so that every format says the same.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "cli/report/results.hpp"

namespace thinmm::report {

struct Row {
  std::vector<std::string> cells;
  Verdict verdict = Verdict::kPassed;
};

struct Table {
  std::string title;
  std::vector<std::string> header;
  std::string alignment;  // 'l' or 'r' for each column
  std::vector<Row> rows;
};

struct Fact {
  std::string name;
  std::string value;
};

// " on changed weights (relative error 0.11)", or nothing.
std::string changed_weights_text(const std::optional<double>& weight_error);
// "passed", or "passed without replays, queued (--skip)"; and whether on changed weights.
std::string verdict_text(const Report& report);
// The checks, then the fuzz stage as one more.
std::vector<Check> all_checks(const Report& report);
Check as_check(const FuzzSection& fuzz);
// "capture-first, stale-stream (needs a GPU)": the checks that were left out whole, one entry for each reason.
std::vector<std::string> left_out_by_reason(const std::vector<Check>& checks);
// The check's name, with the fuzzer's property.
std::string failure_title(const Check& check, const Failure& failure);
// Its message, with its note.
std::string failure_text(const Failure& failure);
// What qualifies the verdict: the error that ended the run, and what it did not cover.
std::vector<Fact> verdict_facts(const Report& report);

// Without the empty parts.
std::string joined(const std::vector<std::string>& parts, const std::string& separator);

// "libthinmm on NVIDIA H200, workload muse, seed 1"
std::string run_text(const Report& report);
// "score", "step score", "host score", ...
std::string score_name(const Result& result);
// The score with its interval, raw ratio and floor; empty if there is none.
std::string score_text(const Result& result);

// Of a model: up to which batch it gains, and what the figures cover. Empty for any other run.
std::string gain_text(const Result& result);

// How the figures were taken, and on what.
std::vector<Fact> method_facts(const Result& result);

// A table has no rows where the run has nothing for it, and no column that would be empty.
Table shapes_table(const Result& result);
Table loads_table(const Result& result);
Table large_matrices_table(const Result& result);
Table sweep_table(const Result& result);
Table profile_table(const Result& result);
Table checks_table(const Report& report);

// With its title, in aligned columns; empty for a table with no rows.
std::string plain_table(const Table& table, bool colour);

// The figures of each layer, the layers in the order in which they first appear.
template <typename Item, typename LayerOf>
std::vector<std::vector<Item>> by_layer(const std::vector<Item>& items, LayerOf layer_of) {
  std::vector<std::vector<Item>> layers;
  std::map<std::string, std::size_t> places;
  for (const Item& item : items) {
    const auto [place, is_new] = places.try_emplace(std::invoke(layer_of, item), layers.size());
    (is_new ? layers.emplace_back() : layers[place->second]).push_back(item);
  }
  return layers;
}

}  // namespace thinmm::report
