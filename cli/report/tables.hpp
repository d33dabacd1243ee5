// What the reports say, as unescaped text, so that every format says the same.
#pragma once

#include <string>
#include <vector>

#include "cli/report/report.hpp"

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

// "1.502 [1.497, 1.508]"
std::string interval_text(const Estimate& estimate);

// "libthinmm on NVIDIA H200, workload muse, seed 1"
std::string run_text(const Report& report);
// "score", "step score", "host score", ...
std::string score_name(const Result& result);
// The score with its interval, raw ratio and floor; empty if there is none.
std::string score_text(const Result& result);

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
  for (const Item& item : items) {
    auto found = layers.begin();
    while (found != layers.end() && layer_of(found->front()) != layer_of(item)) ++found;
    (found == layers.end() ? layers.emplace_back() : *found).push_back(item);
  }
  return layers;
}

}  // namespace thinmm::report
