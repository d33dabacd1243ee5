// Failing cases as files, and the command that repeats one.
#pragma once

#include <string>
#include <vector>

#include "harness/protocol/verdict.hpp"
#include "reference/case.hpp"

namespace thinmm::fuzz {

struct Rerun {
  std::string folder = "thinmm-failures";
  std::string program = "thinmm";
  std::vector<std::string> options;  // those that chose the candidate, the device and the workload
};

// Writes the case to a file named after its contents, and gives the `thinmm replay` line, quoted for a shell.
// If the file cannot be written it gives the reason and the case's text instead, so that the case is not lost.
std::string save_failure(const reference::Case& test, const harness::Verdict& verdict, const Rerun& rerun);

// Throws support::InputError.
reference::Case load_case(const std::string& path);

// Files as they are, and in place of a folder the .json files in it, sorted. Throws support::InputError.
std::vector<std::string> find_case_files(const std::vector<std::string>& paths);

}  // namespace thinmm::fuzz
