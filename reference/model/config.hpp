// A model's config.json, or a section of it. Every failure is an InputError that names the file and the key.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "reference/workload.hpp"

namespace thinmm::reference::model {

class Config {
 public:
  static Config read(const std::string& file);

  // Transformers leaves out keys that have their class's default, above all in nested sections.
  [[nodiscard]] Config with_defaults_of(const std::string& model_type) const;
  // An empty one if there is none.
  [[nodiscard]] Config section(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys() const;

  // A null counts as absent.
  [[nodiscard]] bool has(const std::string& key) const;
  [[nodiscard]] std::int64_t size(const std::string& key, std::int64_t most = kMaxExtent) const;
  // This one may be 0.
  [[nodiscard]] std::int64_t size_or(const std::string& key, std::int64_t otherwise) const;
  [[nodiscard]] bool flag_or(const std::string& key, bool otherwise) const;
  [[nodiscard]] std::string text_or(const std::string& key, const std::string& otherwise) const;
  [[nodiscard]] std::vector<std::int64_t> integers(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> words(const std::string& key) const;

  // "'text_config.hidden_size'"
  [[nodiscard]] std::string quoted(const std::string& key) const;
  [[noreturn]] void fail(const std::string& cause) const;

 private:
  Config(std::string file, std::string prefix, nlohmann::json values);

  [[nodiscard]] std::int64_t integer(const std::string& key, std::int64_t least, std::int64_t most) const;
  [[noreturn]] void fail_for_value(const std::string& key, const std::string& expected) const;

  std::string file_;
  std::string prefix_;
  std::shared_ptr<const nlohmann::json> values_;
};

}  // namespace thinmm::reference::model
