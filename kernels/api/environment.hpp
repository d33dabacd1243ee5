// All that the library reads from outside the process's memory: two variables, and a table's file.
#pragma once

#include <string>

namespace thinmm::api {

bool may_use_cublaslt();

// Empty if THINMM_TABLE names none.
std::string table_path_from_environment();

// Throws an Error that gives the path and the cause.
std::string read_table_file(const std::string& path);

}  // namespace thinmm::api
