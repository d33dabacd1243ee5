// A tuning table: measured routes for one kind of card. docs/tuning.md describes the file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/bf16.hpp"
#include "plan/card.hpp"
#include "plan/route.hpp"

namespace thinmm::dispatch {

struct TableEntry {
  format::Type type = format::Type::kBf16;
  std::int64_t rows = 0;
  std::int64_t k = 0;
  std::int64_t least_m = 0;
  std::int64_t most_m = 0;
  Route route;
};

struct Table {
  std::string source;  // for messages
  std::string card;
  int sms = 0;
  std::vector<TableEntry> entries;       // of those that match a problem, the first usable one counts
  std::vector<std::string> passed_over;  // a sentence for each entry whose kernel is not compiled

  [[nodiscard]] bool is_for(const Card& other) const { return card == other.name && sms == other.sms; }
};

// Throws an Error that gives the source, the line and the cause.
Table parse_table(std::string_view text, const std::string& source);

const std::vector<Table>& built_in_tables();

}  // namespace thinmm::dispatch
