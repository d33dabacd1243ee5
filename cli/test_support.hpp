// Runs the command from outside, in a folder of its own. Every GPU is hidden from it.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/files.hpp"
#include "support/testing/scratch.hpp"
#include "support/testing/shell.hpp"

namespace thinmm::cli {

using test::ShellResult;

MATCHER_P2(ends, status, text, "") { return arg.status == status && arg.output.find(text) != std::string::npos; }

class Thinmm : public testing::Test {
 protected:
  // $LIB is the folder of the libraries.
  [[nodiscard]] ShellResult shell(const std::string& line) const {
    const std::string bin = support::program_folder();
    return test::run_shell("cd '" + scratch.folder() + "'; export CUDA_VISIBLE_DEVICES= PATH='" + bin +
                           "':$PATH LIB='" + bin + "/../lib'; " + line);
  }

  [[nodiscard]] nlohmann::json json(const std::string& name) const { return nlohmann::json::parse(scratch.read(name)); }

  test::Scratch scratch;
};

}  // namespace thinmm::cli
