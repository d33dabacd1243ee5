// Tokens, each a row of x with its routing, and the FP64 results of the experts that they have been sent to.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "reference/experts/expert.hpp"
#include "reference/operation.hpp"

namespace thinmm::reference::experts {

// Wide enough for a kernel that rounds to BF16 at every step.
inline constexpr Limits kLimits{.whole = 2e-2, .row = 5e-2};

// Token t has row t % kPoolRows of x, and in most routings that row's ids. Its weights are its own, so that no two
// tokens have the same result.
class TokenPool final : public Pool, public std::enable_shared_from_this<TokenPool> {
 public:
  TokenPool(Weights weights, std::shared_ptr<const Matrix> values, XFamily family, std::uint64_t seed);

  std::unique_ptr<const Problem> pose(const Call& call, Dtype y_dtype, std::int64_t variants) override;

 private:
  // By expert, then by row of x. Empty until a call needs it, and then never changed.
  using Results = std::vector<std::vector<Result>>;

  // `rows` has the rows of x that each expert lacks.
  void add_results(const std::vector<std::vector<std::int64_t>>& rows, int scale, Results& results) const;

  Weights weights_;
  std::shared_ptr<const Matrix> values_;
  XFamily family_;
  std::uint64_t seed_;
  Matrix x_;  // the rows drawn so far
  std::map<int, Results> results_by_scale_;
};

}  // namespace thinmm::reference::experts
