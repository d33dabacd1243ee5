// The only file that includes CLI11.
#include "cli/arguments.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>

#include "cli/values.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"

namespace thinmm::cli {
namespace {

using support::in_quotes;
using support::InputError;

// Wraps each option's help, and puts its default after it.
class HelpFormatter final : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(32); }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_name().empty() ? "" : " " + option->get_type_name();
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    constexpr std::size_t kWidth = 78;
    std::string text = option->get_description();
    if (!option->get_default_str().empty()) text += " (default: " + option->get_default_str() + ")";
    for (std::size_t line = 0; text.size() - line > kWidth;) {
      const std::size_t space = text.rfind(' ', line + kWidth);
      if (space == std::string::npos || space < line) break;
      text[space] = '\n';
      line = space + 1;
    }
    return text;
  }
};

CLI::Option* add(CLI::App& app, const std::string& name, const std::string& placeholder,
                 const std::function<void(const std::string&)>& parse, const std::string& help) {
  const auto parse_each = [parse](const CLI::results_t& words) {
    for (const std::string& word : words) parse(word);
    return true;
  };
  const bool positional = !name.starts_with('-');
  return app.add_option(name, parse_each, help)->type_name(positional ? "" : placeholder)->required(positional);
}

// An unset shell variable must not turn --candidate "$X" into a run of the default.
std::string not_empty(const std::string& name, const std::string& word) {
  if (word.empty()) throw InputError(name + " is empty");
  return word;
}

void refuse_extras(const CLI::App& app) {
  const std::vector<std::string> extras = app.remaining();
  if (extras.empty()) return;
  const std::string word = extras.front().substr(0, extras.front().find('='));
  if (!word.starts_with('-')) throw InputError("unexpected argument " + in_quotes(word));
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  throw InputError(fmt::format("unknown option {}; {}", in_quotes(word), support::suggest(word, known)));
}

}  // namespace

Arguments::Arguments(const std::string& command, const std::string& summary)
    : app_(std::make_unique<CLI::App>(summary, command)) {
  app_->allow_extras();
  app_->formatter(std::make_shared<HelpFormatter>());
}

Arguments::~Arguments() = default;

bool Arguments::parse(const std::vector<std::string>& words) {
  std::string mistake;
  try {
    std::vector<std::string> reversed(words.rbegin(), words.rend());
    app_->parse(reversed);
    refuse_extras(*app_);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app_->help());
    return false;
  } catch (const CLI::ParseError& error) {
    mistake = fmt::format("{}; see '{} --help'", error.what(), app_->get_name());
  } catch (const InputError& error) {
    mistake = error.what();
  }
  const std::string clash = settle_outputs();
  if (!mistake.empty() || !clash.empty()) throw InputError(mistake.empty() ? clash : mistake);
  return true;
}

std::string Arguments::settle_outputs() {
  std::vector<std::pair<std::string, std::string>> taken;  // an option, and the file that it names
  for (const CLI::Option* input : inputs_) {
    for (const std::string& word : input->results()) {
      if (std::error_code error; std::filesystem::exists(word, error)) taken.emplace_back(input->get_name(), word);
    }
  }
  std::string clash;
  for (const auto& [option, path] : outputs_) {
    if (option->count() > 0) *path = option->results().back();
    if (path->empty()) continue;
    const std::string& wanted = *path;
    const auto other =
        std::ranges::find_if(taken, [&](const auto& use) { return support::is_same_file(use.second, wanted); });
    if (other == taken.end()) {
      taken.emplace_back(option->get_name(), wanted);
      continue;
    }
    if (clash.empty())
      clash =
          fmt::format("{} would overwrite {}, which {} names too", option->get_name(), in_quotes(wanted), other->first);
    path->clear();
  }
  return clash;
}

void Arguments::flag(const std::string& name, bool& value, const std::string& help) {
  app_->add_flag_callback(name, [&value] { value = true; }, help);
}

void Arguments::text(const std::string& name, const std::string& placeholder, std::string& value,
                     const std::string& help) {
  const auto store = [name, &value](const std::string& word) { value = not_empty(name, word); };
  inputs_.push_back(add(*app_, name, placeholder, store, help)->default_str(value));
}

void Arguments::repeated(const std::string& name, const std::string& placeholder, std::vector<std::string>& values,
                         const std::string& help) {
  const auto append = [name, &values](const std::string& word) { values.push_back(not_empty(name, word)); };
  add(*app_, name, placeholder, append, help)->take_all()->allow_extra_args(!name.starts_with('-'));
}

void Arguments::output_file(const std::string& name, std::string& path, const std::string& help) {
  const auto check = [name](const std::string& word) { support::require_writable(not_empty(name, word)); };
  outputs_.push_back({add(*app_, name, "FILE", check, help)->default_str(path), &path});
}

void Arguments::choice(const std::string& name, const std::vector<std::string>& words, std::string& value,
                       const std::string& help) {
  const auto choose = [name, words, &value](const std::string& word) {
    value = support::lower_case(word);
    if (std::ranges::find(words, value) == words.end()) {
      throw InputError(fmt::format("{}: unknown value {}; {}", name, in_quotes(word), support::suggest(word, words)));
    }
  };
  add(*app_, name, fmt::to_string(fmt::join(words, "|")), choose, help)->default_str(value);
}

void Arguments::integer(const std::string& name, std::int64_t min, std::int64_t max, std::int64_t& value,
                        const std::string& help) {
  const auto store = [=, &value](const std::string& word) { value = parse_integer(name, word, min, max); };
  add(*app_, name, "N", store, help)->default_str(value >= min && value <= max ? std::to_string(value) : "");
}

void Arguments::number(const std::string& name, double min, double max, std::optional<double>& value,
                       const std::string& help) {
  const auto store = [=, &value](const std::string& word) { value = parse_number(name, word, min, max); };
  add(*app_, name, "X", store, help)->default_str(value ? fmt::format("{}", *value) : "");
}

void Arguments::duration(const std::string& name, double& seconds, const std::string& help) {
  const auto store = [name, &seconds](const std::string& word) { seconds = parse_seconds(name, word); };
  add(*app_, name, "TIME", store, help)->default_str(seconds > 0 ? fmt::format("{}s", seconds) : "");
}

void Arguments::custom(const std::string& name, const std::string& placeholder,
                       const std::function<void(const std::string&)>& parse, const std::string& help) {
  add(*app_, name, placeholder, parse, help);
}

}  // namespace thinmm::cli
