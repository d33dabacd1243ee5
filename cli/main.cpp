#include <fmt/core.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "cli/subcommands.hpp"
#include "support/cleanup.hpp"
#include "support/input_error.hpp"
#include "support/text.hpp"

namespace thinmm::cli {
namespace {

struct Subcommand {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> (*make)();
};

template <typename... Stages>
std::unique_ptr<Command> staged(std::string name, Stages... stages) {
  std::vector<std::unique_ptr<Stage>> list;
  (list.push_back(std::move(stages)), ...);
  return make_staged_command(std::move(name), std::move(list));
}

std::vector<Subcommand> subcommands() {
  return {
      {"gate", "Check a kernel, fuzz it and time it",
       [] {
         return staged("gate", make_check_stage(), make_fuzz_stage(/*alone=*/false), make_perf_stage(/*alone=*/false));
       }},

      {"check", "Check a kernel's results against FP64", [] { return staged("check", make_check_stage()); }},

      {"fuzz", "Try random cases on a kernel, and shrink any that fails",
       [] { return staged("fuzz", make_fuzz_stage(/*alone=*/true)); }},
      {"replay", "Run saved cases again", make_replay_command},
      {"info", "Show the build, the device and a workload, or what serving a model saves", make_info_command},

      {"perf", "Time a kernel against a baseline", [] { return staged("perf", make_perf_stage(/*alone=*/true)); }},

      {"compare", "Say what changed beyond noise between two results", make_compare_command},
      {"report", "Make reports or floors from saved results", make_report_command},

      {"tune", "Find the fastest route for each layer and write a table", make_tune_command},
  };
}

void print_usage(std::FILE* out) {
  fmt::print(out, "Kernels for LLM decode projections, and a gate for such kernels.\n\n");
  fmt::print(out, "Usage: thinmm COMMAND [OPTIONS]\n\n");
  for (const Subcommand& subcommand : subcommands())
    fmt::print(out, "  {:<9}{}\n", subcommand.name, subcommand.summary);
  fmt::print(out, "\n'thinmm COMMAND --help' lists a command's options.\n");
  fmt::print(out, "Exit status: 0 passed, 1 failed, 2 bad usage or input, 3 no usable GPU, 4 inconclusive.\n");
}

Exit run_subcommand(const std::string& name, const std::vector<std::string>& words) {
  std::vector<std::string> names;
  for (const Subcommand& subcommand : subcommands()) {
    names.push_back(subcommand.name);
    if (subcommand.name != name) continue;
    const std::unique_ptr<Command> command = subcommand.make();
    Arguments arguments("thinmm " + name, subcommand.summary);
    command->declare(arguments);
    try {
      return arguments.parse(words) ? command->run() : Exit::kPassed;
    } catch (const std::exception& error) {
      command->abandon(error.what());
      throw;
    }
  }
  throw support::InputError(
      fmt::format("unknown command {}; {}", support::in_quotes(name), support::suggest(name, names)));
}

Exit run(const std::vector<std::string>& words) {
  if (words.empty()) {
    print_usage(stderr);
    return Exit::kBadInput;
  }
  const std::string& first = words.front();
  if (first == "--version") {
    fmt::print("thinmm {}\n", THINMM_VERSION);
  } else if (first == "help" && words.size() > 1) {
    return run_subcommand(words[1], {"--help"});
  } else if (first == "help" || first == "--help" || first == "-h") {
    print_usage(stdout);
  } else {
    return run_subcommand(first, {words.begin() + 1, words.end()});
  }
  return Exit::kPassed;
}

int complain(const char* message, Exit exit) {
  static_cast<void>(std::fprintf(stderr, "thinmm: %s\n", support::printable(message).c_str()));
  return static_cast<int>(exit);
}

}  // namespace
}  // namespace thinmm::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only if there is no memory for a message
int main(int argc, char** argv) {
  namespace cli = thinmm::cli;
  // Keeps a CI log live, and in order with stderr.
  static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));
  // A limit on files' sizes is then an error of the write, which can be handled.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  try {
    const thinmm::support::InterruptScope interrupts;
    return static_cast<int>(cli::run({argv + 1, argv + argc}));
  } catch (const thinmm::support::InputError& error) {
    return cli::complain(error.what(), cli::Exit::kBadInput);
  } catch (const cli::NoGpuError& error) {
    return cli::complain(error.what(), cli::Exit::kNoGpu);
  } catch (const std::bad_alloc&) {
    return cli::complain("the gate itself ran out of memory", cli::Exit::kBadInput);
  } catch (const std::exception& error) {
    return cli::complain(error.what(), cli::Exit::kFailed);
  }
}
