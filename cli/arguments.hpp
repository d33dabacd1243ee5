// A subcommand's command line, without the parser's headers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's name
class App;
class Option;
}  // namespace CLI

namespace thinmm::cli {

// Binds options ("--name") and required positional arguments ("NAME") to variables, which must outlive parsing.
// A variable's present value is its default. Ranges include both ends.
class Arguments {
 public:
  Arguments(const std::string& command, const std::string& summary);
  ~Arguments();

  void flag(const std::string& name, bool& value, const std::string& help);
  void text(const std::string& name, const std::string& placeholder, std::string& value, const std::string& help);
  void repeated(const std::string& name, const std::string& placeholder, std::vector<std::string>& values,
                const std::string& help);
  // A file that the command will write; refused at once if it could not, or if another option names it too.
  // path is set even if parsing fails, provided that it is safe to write.
  void output_file(const std::string& name, std::string& path, const std::string& help);
  void choice(const std::string& name, const std::vector<std::string>& words, std::string& value,
              const std::string& help);
  void integer(const std::string& name, std::int64_t min, std::int64_t max, std::int64_t& value,
               const std::string& help);
  void number(const std::string& name, double min, double max, std::optional<double>& value, const std::string& help);
  // 90, 90s, 500ms, 10m or 2h.
  void duration(const std::string& name, double& seconds, const std::string& help);
  // Any other kind of value; parse throws support::InputError.
  void custom(const std::string& name, const std::string& placeholder,
              const std::function<void(const std::string&)>& parse, const std::string& help);

  // False if the words asked for help, which has then been printed.
  bool parse(const std::vector<std::string>& words);

 private:
  struct Output {
    const CLI::Option* option;
    std::string* path;
  };

  // Gives the first clash, or nothing.
  std::string settle_outputs();

  std::unique_ptr<CLI::App> app_;
  std::vector<const CLI::Option*> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace thinmm::cli
