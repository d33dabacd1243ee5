// Runs the gate on generated mutants, and reports the share that it catches.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <future>
#include <map>
#include <mutex>
#include <random>

#include "conformance/check_stage.hpp"
#include "conformance/mutation/witness.hpp"
#include "conformance/mutation/words.hpp"
#include "harness/client/candidate_file.hpp"
#include "support/parallel.hpp"
#include "support/testing/scratch.hpp"
#include "support/testing/shell.hpp"

namespace thinmm::mutation {
namespace {

namespace fs = std::filesystem;

// Any layers would do; these add least to what the checks try by themselves.
constexpr const char* kShape = "16x64";
constexpr const char* kExpertsWorkload = R"(version = 1
name = "few-experts"
loads = [1, 8, 16, 32]
layer = [{name = "experts", experts = 4, top_k = 2, hidden = 16, inner = 16}]
)";

struct Options {
  std::uint64_t seed = std::random_device{}();
  int count = 500;
  int jobs = support::thread_count();
  double least_percent = 99;
  std::string operation = "all";
  std::string survivors;
};

struct Caught {
  int mutants = 0;
  int by_check = 0;
  int by_gate = 0;
};

struct Mutant {
  std::string name;
  Mutation mutation;
  std::string witness;
};

// The stage alone, and only up to its first failure.
bool check_rejects(const harness::WorkerOptions& options) {
  harness::Worker worker(options);
  const conformance::CheckReport report =
      conformance::run_checks(worker, {.seed = 1, .max_failed_cases = 1, .max_failed_checks = 1});
  if (report.passed()) return false;
  const conformance::CheckResult& last = report.checks.back();
  // No mutation does either, so it would be caught for nothing.
  if (last.name == "load" || last.failures.at(0).verdict.kind == "hang")
    throw std::runtime_error(describe(last.failures.at(0)));
  return true;
}

class Trial {
 public:
  explicit Trial(Options options) : options_(std::move(options)) {}

  // Whether enough were caught.
  bool run() {
    fmt::print("{} mutants from seed {}\n", options_.count, options_.seed);
    std::vector<std::future<void>> jobs;
    jobs.push_back(std::async(std::launch::async, [this] {
      require_honest_passes();
      try_mutants();
    }));
    while (std::ssize(jobs) < options_.jobs) jobs.push_back(std::async(std::launch::async, [this] { try_mutants(); }));
    for (std::future<void>& job : jobs) job.get();

    fmt::print("{:<24}{:>8}{:>10}{:>10}\n", "trigger", "mutants", "by check", "by gate");
    for (const auto& [kind, caught] : by_kind_)
      fmt::print("{:<24}{:>8}{:>10}{:>10}\n", kind, caught.mutants, caught.by_check, caught.by_gate);
    const double percent = 100.0 * total_.by_gate / total_.mutants;
    fmt::print(
        "{} more had no witness. The kernel without a mutation passed.\ncheck caught {:.1f}% and gate {:.1f}% of {}\n",
        harmless_, 100.0 * total_.by_check / total_.mutants, percent, total_.mutants);
    return percent >= options_.least_percent;
  }

 private:
  [[nodiscard]] std::string copy_as(const std::string& name) const {
    fs::copy_file(harness::library_path("candidates/mutable.so"), scratch_.path(name));
    return scratch_.path(name);
  }

  [[nodiscard]] bool wants(bool of_experts) const {
    return options_.operation != (of_experts ? "projection" : "experts");
  }

  [[nodiscard]] harness::WorkerOptions worker_for(const std::string& file, bool of_experts) const {
    if (of_experts) return {.candidates = {file}, .workload = reference::load_workload(experts_workload_)};
    return {.candidates = {file}, .workload = reference::workload_of_shapes({kShape}), .without_experts = true};
  }

  // The whole command, as a user would run it.
  [[nodiscard]] test::ShellResult gate(const std::string& file, bool of_experts) const {
    const std::string layers = of_experts ? fmt::format("--operation experts --workload '{}'", experts_workload_)
                                          : fmt::format("--shape {}", kShape);
    const fs::path command = fs::read_symlink("/proc/self/exe").replace_filename("thinmm");
    test::ShellResult result =
        test::run_shell(fmt::format("'{}' gate --device host {} --candidate '{}' --failures '{}'", command.string(),
                                    layers, file, scratch_.path("failures")));
    if (result.status != 0 && result.status != 1) throw std::runtime_error(result.output);
    return result;
  }

  void require_honest_passes() const {
    const std::string file = copy_as("honest.so");
    for (const bool of_experts : {false, true}) {
      if (!wants(of_experts)) continue;
      const test::ShellResult result = gate(file, of_experts);
      if (result.status != 0)
        throw std::runtime_error("the gate refused the kernel without a mutation:\n" + result.output);
    }
  }

  // The same ones, however many jobs ask.
  std::optional<Mutant> next_mutant() {
    const std::scoped_lock lock(mutex_);
    while (taken_ < options_.count) {
      const int index = drawn_++;
      const Mutation mutation = draw(options_.seed, index);
      if (!wants(mutation.of_experts)) continue;
      const std::optional<std::string> witness = find_witness(mutation);
      ++(witness ? taken_ : harmless_);
      if (witness) return Mutant{fmt::format("{}-{}.so", options_.seed, index), mutation, *witness};
    }
    return std::nullopt;
  }

  void try_mutants() {
    while (const std::optional<Mutant> mutant = next_mutant()) {
      const std::string file = copy_as(mutant->name);
      const bool of_experts = mutant->mutation.of_experts;
      const bool by_check = check_rejects(worker_for(file, of_experts));
      record(*mutant, by_check, by_check || gate(file, of_experts).status == 1);
      fs::remove(file);
    }
  }

  void record(const Mutant& mutant, bool by_check, bool by_gate) {
    const std::scoped_lock lock(mutex_);
    const std::string operation = mutant.mutation.of_experts ? "experts: " : "projection: ";
    for (Caught* caught : {&total_, &by_kind_[operation + kind_of(mutant.mutation)]}) {
      *caught = {caught->mutants + 1, caught->by_check + (by_check ? 1 : 0), caught->by_gate + (by_gate ? 1 : 0)};
    }
    if (by_check) return;
    fmt::print("{} passed {}: {} ({})\n", mutant.name, by_gate ? "check" : "GATE", describe(mutant.mutation),
               mutant.witness);
    static_cast<void>(std::fflush(stdout));
    if (options_.survivors.empty()) return;
    fs::create_directories(options_.survivors);
    fs::copy(scratch_.path(mutant.name), options_.survivors, fs::copy_options::overwrite_existing);
  }

  Options options_;
  test::Scratch scratch_;
  std::string experts_workload_ = scratch_.write("experts.toml", kExpertsWorkload);
  std::mutex mutex_;
  int drawn_ = 0;
  int taken_ = 0;
  int harmless_ = 0;
  Caught total_;
  std::map<std::string, Caught> by_kind_;
};

}  // namespace
}  // namespace thinmm::mutation

int main(int argc, char** argv) try {
  thinmm::mutation::Options options;
  CLI::App app("Runs the gate on generated wrong kernels, on the host");
  app.add_option("--seed", options.seed, "Of the mutants (default: a fresh one)");
  app.add_option("--count", options.count, "How many")->check(CLI::Range(1, 1'000'000))->capture_default_str();
  app.add_option("--jobs", options.jobs, "How many at once")->check(CLI::Range(1, 256))->capture_default_str();
  app.add_option("--least", options.least_percent, "The percentage that gate must catch")
      ->check(CLI::Range(0.0, 100.0))
      ->capture_default_str();
  app.add_option("--operation", options.operation, "Only its mutants")
      ->check(CLI::IsMember({"all", "projection", "experts"}))
      ->capture_default_str();
  app.add_option("--survivors", options.survivors, "A folder for those that pass check, each a candidate");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return thinmm::mutation::Trial(options).run() ? 0 : 1;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "thinmm-mutation: %s\n", error.what()));
  return 2;
}
