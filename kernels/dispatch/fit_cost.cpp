// thinmm-fit-cost HEADER TIMINGS...: fits the cost model to files from `thinmm tune --json`, and rewrites the constants
// in HEADER, which is plan/cost_constants.hpp as this program was built with it.
#include <bit>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <regex>
#include <unsupported/Eigen/LevenbergMarquardt>

#include "dispatch/measured_cards.hpp"
#include "dispatch/route_name.hpp"
#include "plan/error.hpp"
#include "plan/kind.hpp"

namespace thinmm::dispatch {
namespace {

using Eigen::VectorXd;

constexpr int kConstants = sizeof(CostConstants) / sizeof(double);
using Values = std::array<double, kConstants>;

struct Timing {
  Route route;
  double ns = 0;
};

// The routes that were timed on one problem.
struct Trial {
  Card card;
  Operands operands;
  Problem problem;
  std::vector<Timing> timings;

  [[nodiscard]] double estimate(const Timing& timing, const CostConstants& constants) const {
    return kind_of(timing.route).estimate(timing.route, {card, operands, problem}, constants)->ns;
  }
};

Trial trial_of(const nlohmann::json& range, const Card& card) {
  const format::Type type = range.at("dtype") == "f32" ? format::Type::kF32 : format::Type::kBf16;
  Trial trial{card,
              {.n = range.at("n"), .k = range.at("k"), .type = type, .packed = true, .aligned_plain = true},
              {.m = range.at("m"), .rows = range.at("rows")}};
  for (const nlohmann::json& timed : range.at("screened")) {
    const Route route = parse_route(timed.at("route").get<std::string>());
    if (route.tail != 0) continue;  // the time of two launches
    const bool is_modelled = route.is_hopper_kernel() || (route.kernel() == Kernel::kCublasLt &&
                                                          route.algorithm.id < 0 && type == format::Type::kBf16);
    if (is_modelled && kind_of(route).is_compiled(route) && estimate(route, {card, trial.operands, trial.problem})) {
      trial.timings.push_back({route, 1000 * timed.at("us").get<double>()});
    }
  }
  std::ranges::sort(trial.timings, {}, &Timing::ns);
  return trial;
}

// The unknowns are the logarithms of the constants over their present values, which keeps them positive.
CostConstants constants_at(const VectorXd& unknowns) {
  auto values = std::bit_cast<Values>(CostConstants{});
  for (int i = 0; i < kConstants; ++i) values.at(i) *= std::exp(unknowns[i]);
  return std::bit_cast<CostConstants>(values);
}

class Residuals : public Eigen::DenseFunctor<double> {
 public:
  Residuals(const std::vector<Trial>& trials, int timings)
      : DenseFunctor(kConstants, timings + kConstants), trials_(&trials) {}

  // Only the order within a trial picks a route, so an error that all of its routes share counts for less. So does a
  // route that is far from the best.
  int operator()(const VectorXd& unknowns, VectorXd& residuals) const {
    constexpr double kForgivenShare = 0.7;
    constexpr double kPullToPresent = 0.03;  // holds constants that the timings say nothing about
    const CostConstants constants = constants_at(unknowns);
    Eigen::Index at = 0;
    for (const Trial& trial : *trials_) {
      const auto count = static_cast<Eigen::Index>(trial.timings.size());
      Eigen::ArrayXd errors(count);
      Eigen::ArrayXd weights(count);
      for (Eigen::Index i = 0; i < count; ++i) {
        const Timing& timing = trial.timings[i];
        errors[i] = std::log(trial.estimate(timing, constants) / timing.ns);
        weights[i] = std::pow(trial.timings.front().ns / timing.ns, 2);
      }
      residuals.segment(at, count) = weights * (errors - kForgivenShare * (weights * errors).sum() / weights.sum());
      at += count;
    }
    residuals.tail(kConstants) = kPullToPresent * unknowns;
    return 0;
  }

 private:
  const std::vector<Trial>* trials_;
};

// What matters: how much slower the route with the best estimate is than the fastest.
void print_regret(const char* when, const std::vector<Trial>& trials, const CostConstants& constants) {
  std::vector<double> losses;
  for (const Trial& trial : trials) {
    const auto estimate = [&](const Timing& timing) { return trial.estimate(timing, constants); };
    losses.push_back(100 * (std::ranges::min(trial.timings, {}, estimate).ns / trial.timings.front().ns - 1));
  }
  std::ranges::sort(losses);
  const double mean = Eigen::Map<VectorXd>(losses.data(), static_cast<Eigen::Index>(losses.size())).mean();
  std::cout << std::setprecision(2) << when << ", the best estimate loses " << mean << "% on average over "
            << losses.size() << " problems, and at most " << losses[losses.size() * 9 / 10] << "% on nine in ten.\n";
}

void rewrite(const std::string& path, const CostConstants& constants) {
  const std::regex declaration(R"((  double \w+ = )[^;]+(;.*))");
  const auto values = std::bit_cast<Values>(constants);
  std::ifstream header(path);
  std::ostringstream text;
  std::size_t found = 0;
  for (std::string line; std::getline(header, line); text << '\n') {
    std::smatch parts;
    if (std::regex_match(line, parts, declaration) && found++ < values.size()) {
      text << parts[1] << std::setprecision(4) << values.at(found - 1) << parts[2];
    } else {
      text << line;
    }
  }
  if (found != values.size()) refuse(path, " has ", found, " constants, and this program ", values.size(), ".");
  if (!(std::ofstream(path) << text.str() << std::flush)) refuse(path, " cannot be written.");
}

void fit(const std::string& header, std::span<char*> paths) {
  std::vector<Trial> trials;
  int timings = 0;
  for (const char* path : paths) {
    std::ifstream file(path);
    if (!file) refuse(path, " cannot be read.");
    const nlohmann::json tuning = nlohmann::json::parse(file);
    const Card card = measured_card(tuning.at("card"));
    for (const nlohmann::json& range : tuning.at("ranges")) {
      Trial trial = trial_of(range, card);
      timings += static_cast<int>(trial.timings.size());
      if (!trial.timings.empty()) trials.push_back(std::move(trial));
    }
  }
  if (trials.empty()) refuse("The files have no timing of a compiled route.");
  Eigen::NumericalDiff<Residuals> residuals(Residuals(trials, timings), 1e-10);
  Eigen::LevenbergMarquardt solver(residuals);
  solver.setMaxfev(Eigen::Index{40} * kConstants);
  VectorXd unknowns = VectorXd::Constant(kConstants, 0);
  print_regret("Before", trials, constants_at(unknowns));
  solver.minimize(unknowns);
  print_regret("After", trials, constants_at(unknowns));
  rewrite(header, constants_at(unknowns));
}

}  // namespace
}  // namespace thinmm::dispatch

int main(int count, char** words) try {
  const std::span arguments(words, count);
  if (count < 3) thinmm::refuse("Usage: thinmm-fit-cost kernels/plan/cost_constants.hpp TIMINGS.json...");
  thinmm::dispatch::fit(arguments[1], arguments.subspan(2));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
