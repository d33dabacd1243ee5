// One call of a layer of experts. docs/checking-experts.md derives its bounds.
#pragma once

#include <memory>
#include <vector>

#include "reference/experts/expert.hpp"
#include "reference/operation.hpp"

namespace thinmm::reference::experts {

// All the slots of one token that name one expert. Their errors are the same, and so add up.
struct Share {
  const std::vector<Result>* results = nullptr;
  double weight = 0;
  double magnitude = 0;  // the sum of the weights' absolute values
};

struct ExpertsProblem final : Problem {
  std::shared_ptr<const Pool> pool;  // which owns the results
  Experts layer;
  bool random_signs = true;                // in down
  std::vector<std::vector<Share>> tokens;  // for each row of x

  void expect(std::int64_t row, ExpectedRow& expected) const override;
  [[nodiscard]] std::string likely_cause(const WrongElements& wrong, std::int64_t variant) const override;
};

}  // namespace thinmm::reference::experts
