#include "api/user_table.hpp"

#include <cstdio>
#include <map>
#include <mutex>

#include "api/cards.hpp"
#include "api/environment.hpp"
#include "api/plan.hpp"
#include "cuda/runtime.hpp"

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

void tell_user(const std::string& sentence) {
  static_cast<void>(std::fprintf(stderr, "thinmm: %s\n", sentence.c_str()));
}

SharedTable checked_for(const Card& card, dispatch::Table table) {
  if (!table.is_for(card)) {
    unsupported(table.source, ": The table is for ", table.card, " with ", table.sms, " SMs, and this card is ",
                card.name, " with ", card.sms, ".");
  }
  for (const std::string& sentence : table.passed_over) tell_user(sentence);
  return std::make_shared<const dispatch::Table>(std::move(table));
}

dispatch::Table read_table(const std::string& path) { return dispatch::parse_table(api::read_table_file(path), path); }

SharedTable read_environment(const Card& card) {
  const std::string path = api::table_path_from_environment();
  if (path.empty()) return nullptr;
  try {
    return checked_for(card, read_table(path));
  } catch (const Error& error) {
    tell_user(join("ignoring THINMM_TABLE. ", error.what()));
    return nullptr;
  }
}

}  // namespace

void load_device_table(const char* path) {
  SharedTable table;
  if (path != nullptr) {
    dispatch::Table read = read_table(path);
    table = checked_for(api::card_of(gpu::current_device()), std::move(read));
  }
  const std::scoped_lock lock(tables().mutex);
  tables().loaded = table;
}

SharedTable api::user_table(const Card& card) {
  Tables& all = tables();
  const std::scoped_lock lock(all.mutex);
  if (all.loaded && all.loaded->is_for(card)) return all.loaded;
  const auto [known, is_first] = all.from_environment.try_emplace(card.name);
  if (is_first) known->second = read_environment(card);
  return known->second;
}

}  // namespace thinmm
