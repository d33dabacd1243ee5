#include "api/environment.hpp"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "plan/error.hpp"

namespace thinmm::api {
namespace {

std::string or_empty(const char* value) { return value != nullptr ? value : ""; }

}  // namespace

bool may_use_cublaslt() { return or_empty(std::getenv("THINMM_CUBLASLT")) != "0"; }

std::string table_path_from_environment() { return or_empty(std::getenv("THINMM_TABLE")); }

std::string read_table_file(const std::string& path) {
  constexpr std::size_t kMaxFileBytes = 4 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  if (file) file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) refuse(path, ": The table cannot be read: ", std::strerror(errno), ".");
  text.resize(file.gcount());
  if (text.size() > kMaxFileBytes) refuse(path, ": A table may have at most ", kMaxFileBytes, " bytes.");
  return text;
}

}  // namespace thinmm::api
