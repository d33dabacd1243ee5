#include "fuzz/saved_case.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <set>
#include <string_view>

#include "support/files.hpp"
#include "support/input_error.hpp"
#include "support/text.hpp"

namespace thinmm::fuzz {
namespace {

namespace fs = std::filesystem;

std::string shell_word(const std::string& word) {
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("_-+=.,:/@").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  if (support::one_line(word) != word) {  // it could not be shown, and so not be copied
    std::string escaped = "$'";
    for (const char letter : word)
      escaped +=
          is_plain(letter) ? std::string(1, letter) : fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
    return escaped + "'";
  }
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return quoted + "'";
}

}  // namespace

std::string save_failure(const reference::Case& test, const harness::Verdict& verdict, const Rerun& rerun) {
  const std::size_t hash = std::hash<std::string>{}(reference::format_case(test));
  const fs::path path = fs::path(rerun.folder) / fmt::format("{}-{:08x}.json", verdict.kind, hash & UINT32_MAX);
  const std::string text = reference::format_case(test, verdict.message);
  try {
    support::write_file_whole(path, text);
  } catch (const support::InputError& error) {
    return fmt::format("{}; save this for thinmm replay:\n{}", error.what(), text);
  }
  std::string line = fmt::format("{} replay {}", shell_word(rerun.program), shell_word(path));
  for (const std::string& option : rerun.options) line += " " + shell_word(option);
  return line;
}

reference::Case load_case(const std::string& path) {
  return reference::parse_case(support::read_text_file(path), path);
}

std::vector<std::string> find_case_files(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    std::error_code error;
    if (!fs::is_directory(path, error)) {
      files.push_back(path);
      continue;
    }
    std::set<std::string> found;
    for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
      if (entry.path().extension() == ".json") found.insert(entry.path());
    }
    if (found.empty()) throw support::InputError(path, 0, error ? error.message() : "holds no .json case file");
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

}  // namespace thinmm::fuzz
