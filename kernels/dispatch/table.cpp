#include "dispatch/table.hpp"

#include <algorithm>
#include <map>

#include "dispatch/route_name.hpp"
#include "dispatch/words.hpp"
#include "plan/error.hpp"
#include "plan/kind.hpp"

namespace thinmm::dispatch {
namespace {

constexpr std::int64_t kVersion = 1;
constexpr std::int64_t kMaxNumber = std::int64_t{1} << 40;

using Values = std::map<std::string_view, std::string_view>;

constexpr std::array<std::string_view, 5> kEntryKeys{"dtype", "rows", "k", "m", "route"};

Values entry_values(std::string_view line) {
  Values values;
  for (const std::string_view word : split(line, " \t")) {
    if (word.empty()) continue;
    const auto [key, value] = key_and_value(word);
    place_among("key", key, kEntryKeys);
    if (!values.emplace(key, value).second) refuse("The key ", key, " is given twice.");
  }
  for (const std::string_view key : kEntryKeys) {
    if (!values.contains(key)) refuse("The key ", key, " is missing.");
  }
  return values;
}

TableEntry parse_entry(std::string_view line) {
  const Values values = entry_values(line);
  constexpr std::array<std::string_view, 2> kTypes{"bf16", "f32"};  // in the order of format::Type
  const std::string_view range = values.at("m");
  const std::size_t dash = range.find('-');
  const std::int64_t least_m = whole_number("m", range.substr(0, dash), 1, kMaxNumber);
  return {
      .type = static_cast<format::Type>(place_among("dtype", lower_case(values.at("dtype")), kTypes)),
      .rows = whole_number("rows", values.at("rows"), 1, kMaxNumber),
      .k = whole_number("k", values.at("k"), 1, kMaxNumber),
      .least_m = least_m,
      .most_m = whole_number("m", dash == std::string_view::npos ? range : range.substr(dash + 1), least_m, kMaxNumber),
      .route = parse_route(values.at("route"))};
}

class Reader {
 public:
  explicit Reader(Table& table) : table_(table) {}

  void read(std::string_view line, int number) {
    const auto [key, value] = key_and_value(line);
    if (!has_version_) {
      read_version(key, value);
    } else if (std::ranges::count(kEntryKeys, key) != 0) {
      add(parse_entry(line), number);
    } else if (key == "version" || (key == "card" && !table_.card.empty()) || (key == "sms" && table_.sms != 0)) {
      refuse("The key ", key, " is given twice.");
    } else if (place_among("key", key, std::array<std::string_view, 2>{"card", "sms"}) == 0) {
      table_.card = value;
    } else {
      table_.sms = static_cast<int>(whole_number(key, value, 1, 1 << 16));
    }
  }

 private:
  // A table outlives the list of kernels that it was tuned with.
  void add(const TableEntry& entry, int number) {
    if (kind_of(entry.route).is_compiled(entry.route)) return table_.entries.push_back(entry);
    table_.passed_over.push_back(join(table_.source, ":", number, ": No kernel is compiled for the route \"",
                                      name_of(entry.route), "\", so the next choice stands in for it."));
  }

  void read_version(std::string_view key, std::string_view value) {
    if (key != "version") refuse("A tuning table starts with version=", kVersion, ".");
    if (whole_number(key, value, 0, kMaxNumber) != kVersion) {
      unsupported("The table has version ", value, " and this library reads version ", kVersion, "; tune again.");
    }
    has_version_ = true;
  }

  Table& table_;
  bool has_version_ = false;
};

}  // namespace

Table parse_table(std::string_view text, const std::string& source) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    refuse(source, ": The file is UTF-16; save it as UTF-8.");
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  Table table{.source = source};
  Reader reader(table);
  int number = 0;
  for (const std::string_view raw : split(text, text.find('\n') == std::string_view::npos ? "\r" : "\n")) {
    ++number;
    const std::string_view line = trimmed(raw.substr(0, raw.find('#')));
    try {
      if (!line.empty()) reader.read(line, number);
    } catch (const Error& error) {
      throw Error(error.status(), join(source, ":", number, ": ", error.what()));
    }
  }
  if (table.card.empty() || table.sms == 0) refuse(source, ": A tuning table needs the lines version, card and sms.");
  return table;
}

const std::vector<Table>& built_in_tables() {
  static const std::vector<Table> tables = [] {
    std::vector<Table> parsed;
    for (const std::string_view text : std::initializer_list<std::string_view>{
#include "built_in_tables.inc"
         }) {
      parsed.push_back(parse_table(text, "the built-in table"));
    }
    return parsed;
  }();
  return tables;
}

}  // namespace thinmm::dispatch
