// One call with its buffers on the device: run any number of times, directly or as a graph, and then judged.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "harness/protocol/worker_failure.hpp"
#include "harness/server/device/turn.hpp"
#include "harness/server/run/bench.hpp"
#include "harness/server/run/homes.hpp"
#include "reference/judge.hpp"

namespace thinmm::harness {

// Ends a case, and never leaves the worker.
using CaseFailure = WorkerFailure;

// What a series of runs gave.
struct Harvest {
  reference::Matrix y;       // of the first wrong run, or else of the last
  std::int64_t variant = 0;  // of the x that gave it
  reference::Judgement judgement;
};

class StagedCall {
 public:
  struct Setup {
    std::shared_ptr<PreparedPlan> plan;
    std::unique_ptr<const reference::Operation> operation;
    std::unique_ptr<const reference::Problem> problem;
    Memory workspace;
    Stream* stream = nullptr;
    reference::Level level = reference::Level::kStrict;
    Homes homes;
  };

  StagedCall(Bench& bench, Setup setup);

  // From now on a run replays the graph. Throws Refusal.
  void capture();

  // A series is: begin; feed and run, as often as announced; finish; harvest. Only begin and harvest wait, or
  // touch anything shared.
  void begin(std::int64_t runs);
  // Collects the last run's y, if that is still due, and writes the next x.
  void feed();
  // After a refusal this does nothing.
  void run();
  // Collects the last run's y, and wipes x and y. May also follow any run.
  void finish();
  // Throws CaseFailure if the candidate wrote where it must not. Empty after a refusal.
  std::optional<Harvest> harvest();
  // The likely cause of a wrong harvest; empty if none shows. Repeats its run, to see whether the result varies.
  std::string likely_cause(const Harvest& wrong);

  [[nodiscard]] const std::optional<Refusal>& refusal() const { return refusal_; }
  [[nodiscard]] const reference::Problem& problem() const { return *setup_.problem; }
  [[nodiscard]] const std::string& route() const { return route_; }
  [[nodiscard]] Stream& stream() const { return *setup_.stream; }

 private:
  struct Log {
    TurnLog turns;
    std::uint64_t stray_in_x = kNone;  // the first changed word outside the elements
    std::uint64_t stray_in_y = kNone;
  };

  void project();
  void take_turn(bool feeds);
  void write_side(Turn& turn, bool feeds) const;
  void delay_inputs(Turn& turn);
  [[nodiscard]] std::uint32_t y_before_bits() const;
  [[nodiscard]] Log* device_log() const { return reinterpret_cast<Log*>(log_.data()); }
  void require_no_stray_writes(const Log& log) const;
  void require_untouched(const reference::Matrix& y) const;
  [[nodiscard]] std::string describe_runs(const TurnLog& log) const;

  Bench* bench_;
  Setup setup_;
  GuardedMatrix x_;
  GuardedMatrix y_;
  SealedMatrix side_;
  Memory side_variants_;  // empty if the other input is written only once
  Memory variants_;
  Memory snapshot_;
  Memory low_;
  Memory high_;
  Memory log_;
  reference::CallArguments arguments_{};
  std::string route_;
  Output output_;
  std::unique_ptr<Graph> graph_;

  std::int64_t runs_ = 0;       // in all series
  std::int64_t first_run_ = 0;  // of this series
  bool uncollected_ = false;
  std::optional<Refusal> refusal_;
};

}  // namespace thinmm::harness
