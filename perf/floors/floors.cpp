#include "perf/floors/floors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "embedded/floors.hpp"
#include "support/input_error.hpp"
#include "support/toml_table.hpp"

namespace thinmm::perf {
namespace {

using support::in_quotes;
using support::TomlTable;

constexpr std::int64_t kVersion = 1;
constexpr std::size_t kMaxEntries = 1024;
constexpr double kMinFloor = 0.001;
constexpr double kMaxFloor = 1000;

std::optional<double> floor_at(const FloorsByTokens& floors, std::int64_t m) {
  const auto found = floors.find(m);
  return found == floors.end() ? std::nullopt : std::optional(found->second);
}

std::optional<double> floor_at(const FloorsByLayer& floors, const std::string& layer, std::int64_t m) {
  const auto found = floors.find(layer);
  return found == floors.end() ? std::nullopt : floor_at(found->second, m);
}

bool matches(const std::string& wanted, const std::string& actual) {
  return wanted.empty() || support::lower_case(wanted) == support::lower_case(actual);
}

std::string optional_text(const TomlTable& table, std::string_view key) {
  return table.has(key) ? table.text(key) : "";
}

std::optional<double> optional_floor(const TomlTable& table, std::string_view key) {
  return table.has(key) ? std::optional(table.number(key, kMinFloor, kMaxFloor)) : std::nullopt;
}

FloorsByTokens parse_by_tokens(const TomlTable& table) {
  FloorsByTokens floors;
  for (const std::string& key : table.keys()) {
    std::int64_t m = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), m);
    if (error != std::errc() || end != key.data() + key.size() || m < 1 || m > reference::kMaxTokens) {
      table.fail(key, fmt::format("{} is not a number of tokens from 1 to {}", in_quotes(key), reference::kMaxTokens));
    }
    floors[m] = table.number(key, kMinFloor, kMaxFloor);
  }
  return floors;
}

FloorsByLayer parse_by_layer(const TomlTable& entry, std::string_view key) {
  FloorsByLayer floors;
  if (!entry.has(key)) return floors;
  const TomlTable table = entry.table(key);
  for (const std::string& layer : table.keys()) floors[layer] = parse_by_tokens(table.table(layer));
  return floors;
}

FloorsEntry parse_entry(const TomlTable& table) {
  table.allow_only({"card", "workload", "baseline", "mode", "plan", "distribution", "score", "large_matrices", "sweep",
                    "loads", "shapes", "share_of_limit"});
  FloorsEntry entry{.card = optional_text(table, "card"), .baseline = optional_text(table, "baseline")};
  if (table.has("mode")) entry.mode = static_cast<Mode>(table.choice("mode", mode_names()));
  if (table.has("plan")) entry.plan = plan_names().at(table.choice("plan", plan_names()));
  if (table.has("distribution"))
    entry.distribution = distribution_names().at(table.choice("distribution", distribution_names()));
  entry.floors.score = optional_floor(table, "score");
  entry.floors.large_matrices = optional_floor(table, "large_matrices");
  entry.floors.sweep = optional_floor(table, "sweep");
  if (table.has("loads")) entry.floors.loads = parse_by_tokens(table.table("loads"));
  entry.floors.shapes = parse_by_layer(table, "shapes");
  entry.floors.share_of_limit = parse_by_layer(table, "share_of_limit");
  if (entry.floors.empty()) table.fail("score", "this entry sets no floor");
  return entry;
}

// A misspelt layer would otherwise lose its floors without a word.
void require_known_layers(const TomlTable& shapes, const reference::Workload& workload) {
  std::vector<std::string> names;
  names.reserve(workload.layers.size());
  for (const reference::Layer& layer : workload.layers) names.push_back(layer.name);
  for (const std::string& layer : shapes.keys()) {
    if (std::find(names.begin(), names.end(), layer) != names.end()) continue;
    shapes.fail(layer, fmt::format("the workload {} has no layer {}; {}", in_quotes(workload.name), in_quotes(layer),
                                   support::suggest(layer, names)));
  }
}

void override_by_layer(FloorsByLayer& floors, const FloorsByLayer& newer) {
  for (const auto& [layer, by_tokens] : newer) {
    for (const auto& [m, floor] : by_tokens) floors[layer][m] = floor;
  }
}

void override_floors(Floors& floors, const Floors& newer) {
  if (newer.score) floors.score = newer.score;
  if (newer.large_matrices) floors.large_matrices = newer.large_matrices;
  if (newer.sweep) floors.sweep = newer.sweep;
  for (const auto& [m, floor] : newer.loads) floors.loads[m] = floor;
  override_by_layer(floors.shapes, newer.shapes);
  override_by_layer(floors.share_of_limit, newer.share_of_limit);
}

std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const bool plain = static_cast<unsigned char>(letter) >= ' ' && letter != '"' && letter != '\\' && letter != '\x7f';
    quoted += plain ? std::string(1, letter) : fmt::format("\\u{:04X}", static_cast<int>(letter));
  }
  return quoted + '"';
}

std::string floor_below(const Figure& figure, double margin) {
  return fmt::format("{:.3f}", std::max(kMinFloor, std::floor(figure.speedup.low * (1 - margin) * 1000) / 1000));
}

std::string inline_table(const std::vector<Figure>& figures, double margin) {
  std::string entries;
  for (const Figure& figure : figures) {
    entries += fmt::format("{}{} = {}", entries.empty() ? "" : ", ", figure.m, floor_below(figure, margin));
  }
  return "{ " + entries + " }";
}

}  // namespace

std::optional<double> Floors::of_load(std::int64_t m) const { return floor_at(loads, m); }

std::optional<double> Floors::of_shape(const std::string& layer, std::int64_t m) const {
  return floor_at(shapes, layer, m);
}

std::optional<double> Floors::of_share(const std::string& layer, std::int64_t m) const {
  return floor_at(share_of_limit, layer, m);
}

std::string FloorsEntry::mismatch(const RunConditions& run) const {
  const auto because = [](const char* what, const std::string& its, const std::string& ours) {
    return fmt::format("it is for the {} {}, and this run's is {}", what, in_quotes(its), in_quotes(ours));
  };
  if (!other_workload.empty()) return "it is for another workload, " + in_quotes(other_workload);
  if (!matches(card, run.card)) return because("card", card, run.card);
  if (!matches(baseline, run.baseline)) return because("baseline", baseline, run.baseline);
  if (!matches(plan, run.plan)) return because("plan", plan, run.plan);
  if (!matches(distribution, run.distribution)) return because("distribution", distribution, run.distribution);
  return mode == run.mode ? "" : because("mode", mode_name(mode), mode_name(run.mode));
}

const std::vector<std::string>& plan_names() {
  static const std::vector<std::string> names{"default", "compact", "batch-invariant", "compact-invariant"};
  return names;
}

const std::vector<std::string>& distribution_names() {
  static const std::vector<std::string> names{"normal", "student-t"};
  return names;
}

std::vector<FloorsEntry> parse_floors(std::string_view text, const std::string& source_name,
                                      const reference::Workload& workload) {
  const TomlTable file = TomlTable::parse(text, source_name);
  file.require_version_up_to(kVersion);
  file.allow_only({"version", "floors"});
  const std::vector<TomlTable> tables = file.tables("floors", kMaxEntries);
  if (tables.empty()) file.fail("floors", "the file has no [[floors]] entry");

  std::vector<FloorsEntry> entries;
  for (const TomlTable& table : tables) {
    FloorsEntry entry = parse_entry(table);
    if (!matches(optional_text(table, "workload"), workload.name)) entry.other_workload = table.text("workload");
    for (const char* key : {"shapes", "share_of_limit"}) {
      if (entry.other_workload.empty() && table.has(key)) require_known_layers(table.table(key), workload);
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

std::vector<FloorsEntry> builtin_floors(const reference::Workload& workload) {
  const std::vector<std::string> names = reference::builtin_workload_names();
  if (std::find(names.begin(), names.end(), workload.name) == names.end()) return {};
  const reference::Workload builtin = reference::load_workload(workload.name);
  const bool whole = builtin.layers == workload.layers;
  const bool one_operation = builtin.projections() == workload.layers || builtin.expert_layers() == workload.layers;
  if (!(whole || one_operation) || builtin.depth != workload.depth) return {};
  std::vector<FloorsEntry> entries;
  for (const auto& [name, text] : embedded::kFloors) {
    const std::vector<FloorsEntry> more = parse_floors(text, std::string(name), builtin);
    entries.insert(entries.end(), more.begin(), more.end());
  }
  for (FloorsEntry& entry : entries) {
    if (builtin.loads != workload.loads) entry.floors.score.reset();
    if (!whole) entry.floors = {.shapes = entry.floors.shapes, .share_of_limit = entry.floors.share_of_limit};
    if (entry.distribution.empty()) entry.distribution = "normal";
  }
  return entries;
}

Floors select_floors(const std::vector<FloorsEntry>& entries, const RunConditions& run) {
  Floors floors;
  for (const FloorsEntry& entry : entries) {
    if (entry.mismatch(run).empty()) override_floors(floors, entry.floors);
  }
  return floors;
}

std::string derive_floors(const Result& result, double margin) {
  if (!result.score) throw support::InputError("the result has no timings to derive floors from");
  std::string text = fmt::format(
      "version = {}\n\n[[floors]]\ncard = {}\nworkload = {}\nbaseline = {}\nmode = \"{}\"\nscore = {}\nloads = {}\n",
      kVersion, toml_string(result.environment.card), toml_string(result.workload), toml_string(result.baseline),
      mode_name(result.mode), floor_below(*result.score, margin), inline_table(result.loads, 1.5 * margin));

  std::map<std::string, std::vector<Figure>> by_layer;
  for (const Shape& shape : result.shapes) by_layer[shape.figure.layer].push_back(shape.figure);
  if (!by_layer.empty()) text += "\n[floors.shapes]\n";
  for (const auto& [layer, figures] : by_layer) {
    text += fmt::format("{} = {}\n", toml_string(layer), inline_table(figures, 3 * margin));
  }
  return text;
}

}  // namespace thinmm::perf
