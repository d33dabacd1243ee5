#include "perf/stage/stage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "harness/client/worker.hpp"
#include "perf/sampling/samples.hpp"
#include "perf/stage/fit_floors.hpp"
#include "perf/stage/judge.hpp"
#include "perf/stage/summary.hpp"

namespace thinmm::perf {
namespace {

constexpr double kTightScore = 0.005;  // half an interval, over its figure
constexpr double kTightLoad = 0.015;
constexpr double kExtension = 3;

constexpr int kMaxSweepRetests = 8;
constexpr std::size_t kSweepPointsInBatch = 330;
constexpr std::int64_t kSweepRounds = 4;
// Among a thousand points, one can be below the floor on a few copies by chance.
constexpr std::size_t kCopiesToFail = 16;

// The fewer points a look has, the more batches it can give each in the same time. Allocations differ more than the
// replays on one do, so those settle a point sooner than more rounds would.
std::size_t retest_batches(std::size_t points) {
  constexpr std::size_t kMostBatches = 8;
  return std::clamp<std::size_t>(kSweepPointsInBatch / points, 1, kMostBatches);
}

struct Schedule {
  std::int64_t copies = 0;
  std::int64_t rounds = 0;
  int least_batches = 0;
  int most_batches = 0;
};

Schedule schedule_of(const StageOptions& options) {
  if (options.host) return {.copies = 1, .rounds = 4, .least_batches = 1, .most_batches = 8};
  if (options.mode == Mode::kStep) return {.copies = 1, .rounds = 8, .least_batches = 1, .most_batches = 8};
  return {.copies = 4, .rounds = 6, .least_batches = 3, .most_batches = 64};
}

// Beyond every M of decode come two fresh ones from each octave, so that no table can be tuned to the sweep's points.
// One of them is round: servers pad to such sizes, and cuBLASLt's heuristic takes other kernels there.
std::set<std::int64_t> sweep_tokens(const StageOptions& options) {
  constexpr std::int64_t kMostTokens = 8192;
  constexpr std::int64_t kRound = 32;
  std::set<std::int64_t> tokens;
  for (std::int64_t m = 1; m <= (options.host ? 32 : 257); ++m) tokens.insert(m);
  if (options.host) return tokens;
  tokens.insert({512, 1000, 4096});
  std::mt19937_64 random(options.sweep_seed);
  for (std::int64_t least = 256; least < kMostTokens; least *= 2) {
    for (const std::int64_t step : {kRound, std::int64_t{1}}) {
      std::uniform_int_distribution steps(std::int64_t{1}, least / step);
      const std::size_t wanted = tokens.size() + 1;
      while (tokens.size() < wanted) tokens.insert(least + (step * steps(random)));
    }
  }
  return tokens;
}

bool has_interval(const std::vector<Pair>& pairs) { return count_groups(pairs) >= 2; }

class Stage {
 public:
  Stage(Sampler& sampler, const StageOptions& options, const Progress& progress)
      : sampler_(&sampler), options_(&options), progress_(&progress), workload_(&options.workload) {
    result_.host = options.host;
    result_.mode = options.mode;
    result_.workload = workload_->name;
    result_.model = options.model;
    result_.weights = options.weights;
    result_.baseline = options.baseline;
    result_.replay_cost_given = options.replay_cost_us.has_value();
  }

  Result run() {
    try {
      (*progress_)("preparing the weights");
      result_.environment = sampler_->environment();
      choose_floors();
      score();
      if (options_->sweep && result_.score && !rejected()) sweep();
      if (options_->profile && !rejected()) profile();
      sampler_->complete_hashes(result_.environment);
      if (!rejected()) sampler_->finish();
    } catch (const harness::WorkerFailure& failure) {
      result_.rejections.push_back({"execution", failure.what()});
    }
    // A checkpoint's weights may hold less than a byte of information each.
    if (!rejected() && workload_->layers.front().sources.empty()) {
      result_.rejections = find_impossible_times(*workload_, result_);
    }
    if (rejected()) withdraw_figures();
    judge(result_);
    return result_;
  }

 private:
  [[nodiscard]] bool rejected() const { return !result_.rejections.empty(); }

  void withdraw_figures() {
    result_.shapes = {};
    result_.loads = result_.large_matrices = result_.sweep = {};
    result_.score.reset();
    result_.model.reset();
  }

  void choose_floors() {
    FittedFloors fitted = fit_floors(*options_, result_.environment.card);
    floors_ = std::move(fitted.floors);
    result_.floors = std::move(fitted.source);
    result_.warnings = std::move(fitted.warnings);
  }

  [[nodiscard]] std::vector<SampledPoint> scored_points() const {
    std::vector<SampledPoint> points;
    const bool step = options_->mode == Mode::kStep;
    for (std::size_t layer = 0; layer < (step ? 1 : workload_->layers.size()); ++layer) {
      for (const std::int64_t m : scored_tokens(*workload_, workload_->layers[layer], floors_))
        points.push_back({{layer, m}});
    }
    return points;
  }

  void add_batch(const std::vector<SampledPoint*>& points, std::int64_t rounds, bool scored) {
    BatchRequest request{.copies = schedule_of(*options_).copies, .rounds = rounds, .scored = scored};
    for (const SampledPoint* point : points) request.points.push_back(point->point);
    const Batch batch = sampler_->measure(request);
    for (std::size_t i = 0; i < points.size(); ++i) {
      append(points[i]->samples, batch.points.at(i));
      result_.throttled_pairs += batch.points[i].throttled_pairs;
    }
    append(replay_cost_pairs_, batch.replay_cost);
    result_.rejections = batch.rejections;
    result_.activity = batch.activity;
    seconds_ += batch.seconds;
  }

  [[nodiscard]] Resampled replay_cost_us() const {
    if (options_->replay_cost_us || replay_cost_pairs_.empty()) return Resampled(options_->replay_cost_us.value_or(0));
    return replay_cost(replay_cost_pairs_);
  }

  [[nodiscard]] bool sampled_enough() const {
    if (seconds_ >= kExtension * options_->seconds) return true;
    if (!result_.score || control_is_off(result_) || verdict_of_floors(result_) == Verdict::kInconclusive) return false;
    const auto is_tight = [](const Figure& load) { return load.speedup.relative_half_width() <= kTightLoad; };
    return seconds_ >= options_->seconds || (result_.score->speedup.relative_half_width() <= kTightScore &&
                                             std::ranges::all_of(result_.loads, is_tight));
  }

  void score() {
    std::vector<SampledPoint> points = scored_points();
    std::vector<SampledPoint*> all;
    all.reserve(points.size());
    for (SampledPoint& point : points) all.push_back(&point);
    const auto is_usable = [](const SampledPoint& point) { return has_interval(point.samples.control); };

    const Schedule schedule = schedule_of(*options_);
    for (int batch = 1; batch <= schedule.most_batches; ++batch) {
      (*progress_)(fmt::format("batch {}{}", batch,
                               result_.score ? ": score so far " + interval_text(result_.score->speedup) : ""));
      // A batch on one copy brings no new allocation, only more rounds.
      add_batch(all, schedule.rounds * (schedule.copies == 1 ? batch : 1), true);
      if (rejected()) return;
      if (batch < schedule.least_batches) continue;
      if (std::ranges::all_of(points, is_usable)) summarise(*workload_, points, replay_cost_us(), floors_, result_);
      if (sampled_enough()) break;
    }
    if (!result_.score) result_.reasons.emplace_back("the card throttled too often for every shape to be timed");
  }

  // A short first look at every point. What does not clear the floor starts afresh on other allocations, so that
  // neither one unlucky placement nor the luck that singled the point out counts against it.
  void sweep() {
    std::vector<SampledPoint> points;
    for (const std::int64_t m : sweep_tokens(*options_)) {
      for (std::size_t layer = 0; layer < workload_->layers.size(); ++layer) points.push_back({{layer, m}});
    }
    std::vector<std::optional<Figure>> figures(points.size());
    std::vector<std::size_t> open(points.size());
    std::iota(open.begin(), open.end(), 0);

    const double deadline = seconds_ + (3 * kExtension * options_->seconds);
    for (int look = 0; look <= kMaxSweepRetests && !open.empty() && (look < 2 || seconds_ < deadline); ++look) {
      for (std::size_t first = 0; first < open.size() && !rejected(); first += kSweepPointsInBatch) {
        (*progress_)(fmt::format("sweep: {} {} of {} points", look == 0 ? "timed" : "retested", first, open.size()));
        std::vector<SampledPoint*> some;
        for (std::size_t i = first; i < std::min(open.size(), first + kSweepPointsInBatch); ++i)
          some.push_back(&points[open[i]]);
        for (std::size_t left = look == 0 ? 1 : retest_batches(open.size()); left > 0 && !rejected(); --left)
          add_batch(some, kSweepRounds, false);
      }
      if (rejected()) return;
      const Resampled cost_us = replay_cost_us();
      std::erase_if(open, [&](std::size_t i) { return settles(points[i], look, cost_us, figures[i]); });
    }
    record_sweep(figures);
  }

  bool settles(SampledPoint& point, int look, const Resampled& cost_us, std::optional<Figure>& figure) const {
    if (!has_interval(point.samples.pairs)) return false;
    figure = summarise_point(*workload_, point, cost_us);
    figure->floor = floors_.sweep;
    if (figure->verdict() == Verdict::kPassed) return true;
    if (look > 0) return figure->verdict() == Verdict::kFailed && count_groups(point.samples.pairs) >= kCopiesToFail;
    point.samples = {};
    figure.reset();
    return false;
  }

  void record_sweep(const std::vector<std::optional<Figure>>& figures) {
    const std::size_t layers = workload_->layers.size();
    for (std::size_t layer = 0; layer < layers; ++layer) {
      for (std::size_t i = layer; i < figures.size(); i += layers) {
        if (figures[i]) result_.sweep.push_back(*figures[i]);
      }
    }
    if (const std::size_t missing = figures.size() - result_.sweep.size(); missing > 0) {
      result_.reasons.push_back(fmt::format("the card throttled too often for {} points of the sweep", missing));
    }
  }

  void profile() {
    (*progress_)("profiling");
    std::vector<Point> points;
    for (const SampledPoint& point : scored_points()) points.push_back(point.point);
    result_.profile = sampler_->profile(points);
  }

  Sampler* sampler_;
  const StageOptions* options_;
  const Progress* progress_;
  const reference::Workload* workload_;
  Floors floors_;
  std::vector<Pair> replay_cost_pairs_;
  double seconds_ = 0;  // as the sampler counts them
  Result result_;
};

}  // namespace

Result run_stage(Sampler& sampler, const StageOptions& options, const Progress& progress) {
  return Stage(sampler, options, progress).run();
}

}  // namespace thinmm::perf
