#include "support/toml_table.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <utility>

#include "support/files.hpp"
#include "support/input_error.hpp"

namespace thinmm::support {
namespace {

constexpr std::size_t kMaxTextBytes = 256;
constexpr std::int64_t kMaxDotsInLine = 256;

struct Document {
  std::string name;
  toml::table root;
};

std::string_view kind_of(const toml::node& node) {
  if (node.is_table()) return "a table";
  if (node.is_array()) return "a list";
  if (node.is_string()) return "text in quotes";
  if (node.is_integer()) return "a whole number";
  if (node.is_floating_point()) return "a decimal number";
  return node.is_boolean() ? "true or false" : "a date or time";
}

// toml++ recurses once for each part of a dotted key, without a limit, so a long one would overflow the stack.
void refuse_deep_keys(std::string_view text, const std::string& source_name) {
  std::int64_t line = 1;
  std::int64_t dots = 0;
  for (const char letter : text) {
    if (letter == '\n') {
      ++line;
      dots = 0;
    } else if (letter == '.' && ++dots > kMaxDotsInLine) {
      throw InputError(source_name, line, fmt::format("more than {} dots in one line", kMaxDotsInLine));
    }
  }
}

}  // namespace

struct TomlTable::Node {
  std::shared_ptr<const Document> document;
  const toml::table* table;

  [[noreturn]] void fail_at(const toml::node& where, std::string_view cause) const {
    throw InputError(document->name, &where == &document->root ? 0 : where.source().begin.line, cause);
  }

  [[noreturn]] void wrong_kind(const toml::node& value, std::string_view key, std::string_view wanted) const {
    fail_at(value, fmt::format("{} must be {}, not {}", in_quotes(key), wanted, kind_of(value)));
  }

  [[nodiscard]] const toml::node& at(std::string_view key) const {
    const toml::node* value = table->get(key);
    if (value == nullptr) fail_at(*table, fmt::format("{} is missing", in_quotes(key)));
    return *value;
  }

  [[nodiscard]] std::int64_t integer(const toml::node& value, std::string_view key, std::int64_t min,
                                     std::int64_t max) const {
    if (!value.is_integer()) wrong_kind(value, key, "a whole number");
    const std::int64_t result = value.as_integer()->get();
    if (result < min || result > max) {
      fail_at(value, fmt::format("{} must be from {} to {}, not {}", in_quotes(key), min, max, result));
    }
    return result;
  }

  [[nodiscard]] const toml::array& list(std::string_view key, std::string_view wanted, std::size_t max_count) const {
    const toml::node& value = at(key);
    if (!value.is_array()) wrong_kind(value, key, wanted);
    const toml::array& items = *value.as_array();
    if (items.size() > max_count) {
      fail_at(value, fmt::format("{} has {} entries; the limit is {}", in_quotes(key), items.size(), max_count));
    }
    return items;
  }

  [[nodiscard]] TomlTable child(const toml::node& value, std::string_view key) const {
    if (!value.is_table()) wrong_kind(value, key, "a table");
    return TomlTable(std::make_shared<Node>(Node{.document = document, .table = value.as_table()}));
  }
};

TomlTable::TomlTable(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

TomlTable TomlTable::read(const std::string& path) { return parse(read_text_file(path), path); }

TomlTable TomlTable::parse(std::string_view text, const std::string& source_name) {
  refuse_deep_keys(text, source_name);
  try {
    const auto document = std::make_shared<Document>(Document{.name = source_name, .root = toml::parse(text)});
    return TomlTable(std::make_shared<Node>(Node{.document = document, .table = &document->root}));
  } catch (const toml::parse_error& error) {
    throw InputError(source_name, error.source().begin.line, fmt::format("not valid TOML: {}", error.description()));
  }
}

void TomlTable::allow_only(const std::vector<std::string>& known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::find(known, key) == known.end()) {
      fail(key, fmt::format("unknown key {}; {}", in_quotes(key), suggest(key, known)));
    }
  }
}

void TomlTable::require_version_up_to(std::int64_t newest) const {
  const std::int64_t version = has("version") ? integer("version", 1, INT64_MAX) : 1;
  if (version > newest) {
    fail("version", fmt::format("version {} needs a newer thinmm; this one reads up to version {}", version, newest));
  }
}

bool TomlTable::has(std::string_view key) const { return node_->table->contains(key); }

std::vector<std::string> TomlTable::keys() const {
  std::vector<std::string> result;
  for (const auto& entry : *node_->table) result.emplace_back(entry.first.str());
  return result;
}

std::int64_t TomlTable::integer(std::string_view key, std::int64_t min, std::int64_t max) const {
  return node_->integer(node_->at(key), key, min, max);
}

double TomlTable::number(std::string_view key, double min, double max) const {
  const toml::node& value = node_->at(key);
  if (!value.is_number()) node_->wrong_kind(value, key, "a number");
  const double result =
      value.is_integer() ? static_cast<double>(value.as_integer()->get()) : value.as_floating_point()->get();
  if (result >= min && result <= max) return result;
  fail(key, fmt::format("{} must be from {} to {}, not {}", in_quotes(key), min, max, result));
}

std::string TomlTable::text(std::string_view key) const {
  const toml::node& value = node_->at(key);
  if (!value.is_string()) node_->wrong_kind(value, key, "text in quotes");
  const std::string& result = value.as_string()->get();
  if (result.empty() || result.size() > kMaxTextBytes) {
    fail(key, fmt::format("{} must be from 1 to {} bytes long", in_quotes(key), kMaxTextBytes));
  }
  if (std::ranges::any_of(result, [](unsigned char code) { return code < 0x20 || code == 0x7F; })) {
    fail(key, fmt::format("{} contains a control character", in_quotes(key)));
  }
  return result;
}

std::size_t TomlTable::choice(std::string_view key, const std::vector<std::string>& words) const {
  const std::string given = text(key);
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (lower_case(words[i]) == lower_case(given)) return i;
  }
  // No guess here: the nearest word, bf16 for f16, may mean something else.
  fail(key, fmt::format("unknown {} {}; {}", key, in_quotes(given), suggest("", words)));
}

std::vector<std::int64_t> TomlTable::integers(std::string_view key, std::int64_t min, std::int64_t max,
                                              std::size_t max_count) const {
  std::vector<std::int64_t> result;
  for (const toml::node& item : node_->list(key, "a list of whole numbers, such as [1, 8]", max_count)) {
    result.push_back(node_->integer(item, key, min, max));
  }
  return result;
}

TomlTable TomlTable::table(std::string_view key) const { return node_->child(node_->at(key), key); }

std::vector<TomlTable> TomlTable::tables(std::string_view key, std::size_t max_count) const {
  std::vector<TomlTable> result;
  if (!has(key)) return result;
  for (const toml::node& item : node_->list(key, fmt::format("written as [[{}]]", key), max_count)) {
    result.push_back(node_->child(item, key));
  }
  return result;
}

void TomlTable::fail(std::string_view key, std::string_view cause) const {
  node_->fail_at(has(key) ? node_->at(key) : *node_->table, cause);
}

}  // namespace thinmm::support
