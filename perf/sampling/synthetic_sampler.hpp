// For tests: a card whose times are drawn from a model with a known answer.
#pragma once

#include <functional>
#include <random>
#include <vector>

#include "perf/sampling/sampler.hpp"
#include "perf/statistics/pairing.hpp"

namespace thinmm::perf {

struct SyntheticSampler final : Sampler {
  // Net of the replay's cost.
  std::function<double(const Point&)> baseline_us = [](const Point& point) { return 10.0 * (1 + point.layer); };
  std::function<double(const Point&)> speedup = [](const Point&) { return 1.5; };
  double replay_cost_us = 2;
  double noise = 0.01;         // of each reading
  double placement = 0;        // of each copy's candidate
  double drift = 0;            // growth of all times with each reading
  double outliers = 0;         // the share of readings that are ten times too long
  double second_bonus_us = 0;  // for the side that goes second in a pair
  double control_bias = 1;
  std::int64_t read_bytes = 0;
  bool throttled = false;
  Environment card{.card = "Test Card", .flush_probe = {250, 600, 610}, .peak_bytes_per_us = 4.8e6};
  std::vector<BatchRequest> requests;
  std::mt19937_64 random{1};

  Environment environment() override { return card; }
  std::vector<GraphProfile> profile(const std::vector<Point>& points) override {
    return std::vector<GraphProfile>(points.size());
  }

  Batch measure(const BatchRequest& request) override {
    requests.push_back(request);
    Batch batch{.activity = {.watched = true}, .seconds = 0.5};
    const std::int64_t groups = request.copies > 1 ? request.copies : request.rounds / 2;
    batch.points.resize(request.points.size());
    for (std::int64_t i = 0; i < groups; ++i, ++group_) {
      const double placed = 1 + (placement * normal_(random));
      for (std::int64_t round = 0; round < request.rounds * request.copies / groups; round += 2) {
        for (std::size_t p = 0; p < request.points.size(); ++p) add(batch.points[p], request.points[p], placed);
        batch.replay_cost.push_back(both_orders(1, 2));
      }
    }
    return batch;
  }

  Pair pair(double first_us, double second_us, std::int64_t round) {
    double bonus_us = 0;
    const auto read = [&](double time_us) {
      const double slowed = std::uniform_real_distribution<>()(random) < outliers ? 10 : 1;
      slowness_ += drift;
      const double reading =
          ((time_us * slowness_ * slowed) + replay_cost_us - bonus_us) * (1 + (noise * normal_(random)));
      bonus_us = second_bonus_us;
      return reading;
    };
    return take_pair(group_, round, [&] { return read(first_us); }, [&] { return read(second_us); });
  }

 private:
  Pair both_orders(double first_us, double second_us) {
    const Pair one_order = pair(first_us, second_us, 0);
    return balance(one_order, pair(first_us, second_us, 1));
  }

  void add(PointSamples& samples, const Point& point, double placed) {
    if (throttled) {
      ++samples.throttled_pairs;
      return;
    }
    samples.pairs.push_back(both_orders(baseline_us(point), baseline_us(point) / speedup(point) * placed));
    samples.control.push_back(both_orders(baseline_us(point), baseline_us(point) / control_bias));
    samples.read_bytes = read_bytes;
    samples.read_us.push_back(5 + replay_cost_us);
  }

  std::normal_distribution<> normal_;
  std::int64_t group_ = 0;
  double slowness_ = 1;
};

}  // namespace thinmm::perf
