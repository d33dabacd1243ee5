#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/subcommands.hpp"
#include "cli/terminal.hpp"
#include "perf/tune/tuner.hpp"
#include "support/files.hpp"
#include "support/input_error.hpp"
#include "support/json_text.hpp"

namespace thinmm::cli {
namespace {

void print_range(const perf::TunedRange& tuned) {
  const std::string where =
      fmt::format("{:<12} M {:>4} to {:<4}", tuned.layer.name, tuned.range.least, tuned.range.most);
  for (const std::string& failure : tuned.failures) say("{}  WRONG {}\n", where, failure);
  if (tuned.chosen.empty()) return say("{}  no entry\n", where);
  say("{} {:>8.2f} us at {:<4}  {}\n", where, tuned.chosen.front().time_us, tuned.range.focus,
      tuned.chosen.front().route);
}

// For a model, the batches of a decode step.
std::vector<std::int64_t> counts_to_tune(const RunOptions& options) {
  if (!options.model || !options.token_counts.empty()) return options.token_counts;
  std::vector<std::int64_t> counts(options.workload.loads.back());
  std::iota(counts.begin(), counts.end(), 1);
  return counts;
}

class TuneCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    common_.declare(arguments);
    arguments.output_file("--out", table_, "Where to write the table");
    arguments.output_file("--json", json_, "Write every route's time as JSON");
    arguments.integer("--breadth", 1, 100000, breadth_, "How many routes of each kind of kernel to screen");
  }

  Exit run() override {
    RunOptions options = common_.read_inputs();
    if (options.workload.projections().empty()) throw support::InputError("only projections have routes to tune");
    support::require_writable(table_);
    common_.choose_device(options);
    if (!options.on_gpu) throw NoGpuError("no usable GPU, and the host has nothing to tune: " + options.why_host);

    harness::Worker worker(options.worker_options());
    const perf::Tuning tuning = perf::tune(
        worker, {counts_to_tune(options), static_cast<std::size_t>(breadth_), options.seed, options.model.has_value()},
        print_range);
    if (tuning.ranges.empty())
      throw support::InputError("--m has no count from 1 to 8192, so there is nothing to tune");
    support::write_file_whole(table_, perf::format_table(tuning));
    if (!json_.empty()) support::write_file_whole(json_, support::json_text(perf::timings_json(tuning)));
    say("Wrote {} for {}. Set THINMM_TABLE to it, and confirm it with thinmm perf.\n", table_, tuning.card);
    const auto is_sound = [](const perf::TunedRange& tuned) { return tuned.failures.empty(); };
    return std::ranges::all_of(tuning.ranges, is_sound) ? Exit::kPassed : Exit::kFailed;
  }

 private:
  CommonOptions common_;
  std::string table_ = "thinmm.table";
  std::string json_;
  std::int64_t breadth_ = static_cast<std::int64_t>(perf::TuneOptions{}.breadth);
};

}  // namespace

std::unique_ptr<Command> make_tune_command() { return std::make_unique<TuneCommand>(); }

}  // namespace thinmm::cli
