// Stands in for environment.cpp in a library that may read no variable and no file.
#include "api/environment.hpp"
#include "plan/error.hpp"

namespace thinmm::api {

bool may_use_cublaslt() { return true; }
std::string table_path_from_environment() { return {}; }
std::string read_table_file(const std::string& path) { unsupported(path, ": This libthinmm reads no file."); }

}  // namespace thinmm::api
