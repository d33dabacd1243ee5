#include "device/user_table.hpp"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "device/runtime.hpp"
#include "plan/plan.hpp"

namespace thinmm {
namespace {

using SharedTable = std::shared_ptr<const dispatch::Table>;

struct Tables {
  std::mutex mutex;
  SharedTable loaded;
  std::map<std::string, SharedTable> from_environment;  // by card, so that a refusal is reported once
};

Tables& tables() {
  static Tables all;
  return all;
}

void require_card(const dispatch::Table& table, const dispatch::Card& card) {
  if (table.is_for(card)) return;
  unsupported(table.source, ": The table is for ", table.card, " with ", table.sms, " SMs, and this card is ",
              card.name, " with ", card.sms, ".");
}

SharedTable read_environment(const dispatch::Card& card) {
  const char* path = std::getenv("THINMM_TABLE");
  if (path == nullptr || *path == '\0') return nullptr;
  try {
    auto table = std::make_shared<const dispatch::Table>(dispatch::read_table(path));
    require_card(*table, card);
    return table;
  } catch (const Error& error) {
    static_cast<void>(std::fprintf(stderr, "thinmm: ignoring THINMM_TABLE. %s\n", error.what()));
    return nullptr;
  }
}

}  // namespace

void load_device_table(const char* path) {
  SharedTable table;
  if (path != nullptr) {
    table = std::make_shared<const dispatch::Table>(dispatch::read_table(path));
    require_card(*table, device::card_of(device::current_device()));
  }
  const std::scoped_lock lock(tables().mutex);
  tables().loaded = table;
}

SharedTable device::user_table(const dispatch::Card& card) {
  Tables& all = tables();
  const std::scoped_lock lock(all.mutex);
  if (all.loaded && all.loaded->is_for(card)) return all.loaded;
  const auto [known, is_first] = all.from_environment.try_emplace(card.name);
  if (is_first) known->second = read_environment(card);
  return known->second;
}

}  // namespace thinmm
