// From what the user wrote after --candidate to a file that a worker can load.
#pragma once

#include <memory>
#include <string>

#include "harness/protocol/device_kind.hpp"

namespace thinmm::harness {

struct CandidateFile {
  std::string name;  // as the user gave it, or "libthinmm"
  std::string path;  // absolute: a shared library or a .py file
  // A compiled source's temporary folder, removed with the last copy.
  std::shared_ptr<void> folder;
};

// An empty argument means our own library. A .cu, .cpp or .c file is compiled.
// Throws support::InputError, with the compiler's output if that is the cause.
CandidateFile resolve_candidate(const std::string& argument, DeviceKind device);

// A file of the lib/ folder that belongs to this program.
std::string library_path(const std::string& file);

}  // namespace thinmm::harness
