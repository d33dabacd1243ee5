#include "dispatch/route_name.hpp"

#include <algorithm>
#include <vector>

#include "dispatch/words.hpp"
#include "sm90/kind.hpp"

namespace thinmm::dispatch {
namespace {

// Beyond every kernel's, so that a table's entry for a width that is not compiled is passed over and not refused.
constexpr int kMostWidth = 1024;

// In the order of Kernel.
const std::vector<std::string_view>& kernel_names() {
  static const std::vector<std::string_view> names{"stream", "packed", "plain", "wide", "cublaslt", "general"};
  return names;
}

struct Field {
  std::string_view key;
  int* value;
  int least;
  int most;
};

std::vector<Field> fields_of(Route& route) {
  if (route.kernel() == Kernel::kGeneral) return {};
  if (route.kernel() == Kernel::kLibrary) {
    constexpr int kAny = 1 << 20;
    LibraryAlgorithm& a = route.algorithm;
    return {{"id", &a.id, -1, kAny},        {"swap", &a.swap, 0, 1},        {"tile", &a.tile, 0, kAny},
            {"stages", &a.stages, 0, kAny}, {"splitk", &a.splitk, 1, kAny}, {"swizzle", &a.swizzle, 0, kAny},
            {"option", &a.option, 0, kAny}, {"inner", &a.inner, 0, 0xffff}, {"cluster", &a.cluster, 0, 0xffff}};
  }
  const auto only = [](bool applies, int& value) { return applies ? &value : nullptr; };
  const sm90::Kind& kind = sm90::kind_of(route.kernel());
  std::vector<Field> fields{{"width", &route.config.width, 8, kMostWidth},
                            {"tiles", only(kind.has_tiles, route.config.tiles), 1, 8},
                            {"across", &route.config.across, 1, 32},
                            {"along", &route.config.along, 1, 32},
                            {"split", &route.config.split, 1, kMaxSplit},
                            {"rows", only(kind.has_rows, route.rows), 0, 256},
                            {"tail", only(kind.routes_with_tails != nullptr, route.tail), 0, kMaxKernelExtent},
                            {"pace", &route.pace, 0, 200},
                            {"lead", &route.lead, 0, 4000},
                            {"evict", only(kind.has_cache_hints, route.evict), 0, 1},
                            {"warm", only(kind.has_cache_hints, route.warm), 0, 2},
                            {"overlap", &route.overlap, 0, 2}};
  std::erase_if(fields, [](const Field& field) { return field.value == nullptr; });
  return fields;
}

void set_field(const std::vector<Field>& fields, std::string_view word) {
  const auto [key, value] = key_and_value(word);
  const auto field = std::ranges::find(fields, key, &Field::key);
  if (field == fields.end()) {
    std::vector<std::string_view> keys;
    std::ranges::transform(fields, std::back_inserter(keys), &Field::key);
    unknown_word("route field", key, keys);
  }
  *field->value = static_cast<int>(whole_number(key, value, field->least, field->most));
}

}  // namespace

std::string name_of(const Route& route) {
  Route given = route;
  Route standard{.config = {route.kernel()}};
  const std::vector<Field> fields = fields_of(given);
  const std::vector<Field> defaults = fields_of(standard);
  std::string name(kernel_names()[static_cast<std::size_t>(route.kernel())]);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (*fields[i].value == *defaults[i].value) continue;
    name.append(":").append(fields[i].key).append("=").append(std::to_string(*fields[i].value));
  }
  return name;
}

Route parse_route(std::string_view name) {
  const std::vector<std::string_view> words = split(name, ":");
  const auto kernel = std::ranges::find(kernel_names(), words.front());
  if (kernel == kernel_names().end()) unknown_word("route", words.front(), kernel_names());
  Route route{.config = {static_cast<Kernel>(kernel - kernel_names().begin())}};
  const std::vector<Field> fields = fields_of(route);
  std::for_each(words.begin() + 1, words.end(), [&](std::string_view word) { set_field(fields, word); });
  return route;
}

}  // namespace thinmm::dispatch
