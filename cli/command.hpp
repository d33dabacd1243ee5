// What a subcommand is. main.cpp lists them.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "cli/arguments.hpp"

namespace thinmm::cli {

enum class Exit : std::uint8_t { kPassed = 0, kFailed = 1, kBadInput = 2, kNoGpu = 3, kInconclusive = 4 };

// Ends the command with Exit::kNoGpu, as support::InputError does with Exit::kBadInput.
class NoGpuError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Arguments& arguments) = 0;
  virtual Exit run() = 0;
  // Called when parsing its arguments or run() has thrown.
  virtual void abandon(const std::string& /*why*/) {}
};

}  // namespace thinmm::cli
