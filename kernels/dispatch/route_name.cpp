#include "dispatch/route_name.hpp"

#include "dispatch/words.hpp"
#include "plan/kind.hpp"

namespace thinmm::dispatch {

std::string name_of(const Route& route) {
  Route given = route;
  Route standard{.config = {route.kernel()}};
  const std::vector<Field> fields = kind_of(route).fields(given);
  const std::vector<Field> defaults = kind_of(route).fields(standard);
  std::string name(kind_of(route).name());
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (*fields[i].value == *defaults[i].value) continue;
    name.append(":").append(fields[i].key).append("=").append(std::to_string(*fields[i].value));
  }
  return name;
}

Route parse_route(std::string_view name) {
  const std::vector<std::string_view> words = split(name, ":");
  Route route{.config = {static_cast<Kernel>(place_among("route", words.front(), kinds(), &Kind::name))}};
  const std::vector<Field> fields = kind_of(route).fields(route);
  for (const std::string_view word : std::span(words).subspan(1)) {
    const auto [key, value] = key_and_value(word);
    const Field& field = fields[place_among("route field", key, fields, &Field::key)];
    *field.value = static_cast<int>(whole_number(key, value, field.least, field.most));
  }
  return route;
}

}  // namespace thinmm::dispatch
