// SHA-256 (FIPS 180-4), to name the exact file that was timed in the way that sha256sum does.
#pragma once

#include <string>

namespace thinmm::perf {

// In hexadecimal; empty if the file cannot be read.
std::string sha256_of_file(const std::string& path);

}  // namespace thinmm::perf
