#include "support/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "support/input_error.hpp"

namespace thinmm::support {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void fail(const std::string& path, std::string_view action, int error) {
  throw InputError(path, 0, fmt::format("cannot {} it: {}", action, std::generic_category().message(error)));
}

std::string read_bytes(const std::string& path, std::size_t max_bytes) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail(path, "read", errno);
  const auto refuse_past_limit = [&](std::uintmax_t size) {
    if (size > max_bytes) throw InputError(path, 0, fmt::format("larger than the limit of {} bytes", max_bytes));
  };
  std::error_code no_size;
  if (const auto size = fs::file_size(path, no_size); !no_size) refuse_past_limit(size);

  std::string bytes;
  std::array<char, 4096> block{};
  while (std::feof(file.get()) == 0) {
    const std::size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) fail(path, "read", errno);
    refuse_past_limit(bytes.size() + count);  // a pipe has no size to ask for
    bytes.append(block.data(), count);
  }
  return bytes;
}

std::string utf8_from_utf16(const std::string& path, std::string bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) throw InputError(path, 0, "is UTF-16; save it as UTF-8");
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) throw InputError(path, 0, "starts as UTF-16 but is not; save it as UTF-8");
  text.resize(text.size() - out_left);
  return text;
}

std::string with_lf_line_ends(std::string_view text) {
  std::string result;
  char previous = '\0';
  for (const char letter : text) {
    if (letter != '\n' || previous != '\r') result += letter == '\r' ? '\n' : letter;
    previous = letter;
  }
  return result;
}

fs::path resolve_target(const std::string& path) {
  if (path.empty()) throw InputError("the name of an output file is empty");
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (error) fail(path, "write", error.value());
  if (!target.has_filename() || fs::is_directory(target, error)) fail(path, "write", EISDIR);
  return target;
}

bool write_all(std::FILE* file, std::string_view contents) {
  return (contents.empty() || std::fwrite(contents.data(), contents.size(), 1, file) == 1) && std::fflush(file) == 0;
}

}  // namespace

// /dev/stdout may lead to a regular file, which the shell holds open.
bool is_stream(const std::string& path) {
  std::error_code missing;
  return fs::is_other(path, missing) || path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/");
}

bool is_same_file(const std::string& first, const std::string& second) {
  if (is_stream(first) || is_stream(second)) return false;
  std::error_code error;
  const auto resolved = [&](const std::string& path) { return fs::weakly_canonical(fs::absolute(path), error); };
  return fs::equivalent(first, second, error) || (resolved(first) == resolved(second) && !error);
}

std::string read_text_file(const std::string& path, std::size_t max_bytes) {
  std::string text = read_bytes(path, max_bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = utf8_from_utf16(path, text);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\0') != std::string::npos) throw InputError(path, 0, "is not a text file: it contains a zero byte");
  return with_lf_line_ends(text);
}

void write_file_whole(const std::string& path, std::string_view contents) {
  if (path == "/dev/stdout") {  // opened again, a redirected stdout would have two offsets
    if (!write_all(stdout, contents)) fail(path, "write", errno);
    return;
  }
  if (is_stream(path)) {
    const File stream(std::fopen(path.c_str(), "ae"));
    if (!stream || !write_all(stream.get(), contents)) fail(path, "write", errno);
    return;
  }
  const fs::path target = resolve_target(path);
  std::error_code error;
  fs::create_directories(target.parent_path(), error);
  if (error) fail(path, "write", error.value());

  static std::atomic<unsigned> serial = 0;
  const fs::path draft = target.parent_path() / fmt::format(".thinmm-{}-{}.tmp", getpid(), serial++);
  const File file(std::fopen(draft.c_str(), "wxe"));
  if (!file) fail(path, "write", errno);
  if (struct stat old{}; stat(target.c_str(), &old) == 0) fchmod(fileno(file.get()), old.st_mode & ACCESSPERMS);
  if (!write_all(file.get(), contents) || fsync(fileno(file.get())) != 0 ||
      std::rename(draft.c_str(), target.c_str()) != 0) {
    const int cause = errno;
    fs::remove(draft, error);
    fail(path, "write", cause);
  }
}

void require_writable(const std::string& path) {
  if (is_stream(path)) return;
  std::error_code error;
  fs::path folder = resolve_target(path).parent_path();
  while (!fs::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
  if (!fs::is_directory(folder, error)) fail(path, "write", ENOTDIR);
  if (access(folder.c_str(), W_OK | X_OK) != 0) fail(path, "write", errno);
}

std::string program_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

}  // namespace thinmm::support
