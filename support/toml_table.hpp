// Typed, checked access to a TOML file. Every mistake is an InputError with the file, the line and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace thinmm::support {

// Getters refuse a missing key; ask has() first for an optional one. Ranges include both ends.
class TomlTable {
 public:
  static TomlTable read(const std::string& path);
  static TomlTable parse(std::string_view text, const std::string& source_name);

  // Refuses any other key, with a suggestion. Call it first, so that a misspelt key is not reported as missing.
  void allow_only(const std::vector<std::string>& known) const;
  // Refuses a file whose `version` is newer than this release reads; a file without one is version 1.
  void require_version_up_to(std::int64_t newest) const;

  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> keys() const;

  [[nodiscard]] std::int64_t integer(std::string_view key, std::int64_t min, std::int64_t max) const;
  [[nodiscard]] double number(std::string_view key, double min, double max) const;
  // Not empty, at most 256 bytes, no control characters.
  [[nodiscard]] std::string text(std::string_view key) const;
  // The index in words, in any letter case.
  [[nodiscard]] std::size_t choice(std::string_view key, const std::vector<std::string>& words) const;
  [[nodiscard]] std::vector<std::int64_t> integers(std::string_view key, std::int64_t min, std::int64_t max,
                                                   std::size_t max_count) const;
  [[nodiscard]] TomlTable table(std::string_view key) const;
  // The [[key]] tables; none if the key is absent.
  [[nodiscard]] std::vector<TomlTable> tables(std::string_view key, std::size_t max_count) const;

  // For rules of the caller's own. Points at the key's line, or at the table's if there is no such key.
  [[noreturn]] void fail(std::string_view key, std::string_view cause) const;

 private:
  struct Node;
  explicit TomlTable(std::shared_ptr<const Node> node);

  std::shared_ptr<const Node> node_;
};

}  // namespace thinmm::support
