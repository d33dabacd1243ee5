// What the gate can judge: y from x and a plan's weights, each row from its own token. Running, judging and timing a
// call know no more of it than this, so it need not be linear.
#pragma once

#include <memory>
#include <span>
#include <variant>

#include "reference/problem.hpp"
#include "reference/sketch.hpp"
#include "thinmm/experts.h"

namespace thinmm::reference {

// What a candidate is given. Only an operation makes them, and only a candidate's adapter looks inside.
using PlanArguments = std::variant<thinmm_weights, thinmm_experts_weights>;
using CallArguments = std::variant<thinmm_call, thinmm_experts_call>;

// A matrix in the candidate's memory.
struct Placed {
  void* data = nullptr;
  std::int64_t pitch = 0;  // 0 if it is contiguous
};

struct Buffers {
  Placed x;
  Placed y;
  Placed side;
  std::span<std::byte> workspace;
};

// The least that a call must do, on average.
struct Work {
  double weights = 0;   // that it reads
  double products = 0;  // of two numbers
};

// The rows of x of one family and seed, and their FP64 results. Rows are independent, so one pool serves every m.
class Pool {
 public:
  virtual ~Pool() = default;

  // Announces that the first rows will be posed, for a pool in which many at once cost less than they would in turn.
  virtual void compute(std::int64_t /*rows*/) {}
  virtual std::unique_ptr<const Problem> pose(const Call& call, Dtype y_dtype, std::int64_t variants) = 0;
};

class Operation {
 public:
  virtual ~Operation() = default;

  [[nodiscard]] virtual Matrix weights() const = 0;

  // `flags` come on top of the weights' own.
  [[nodiscard]] virtual PlanArguments stage_plan(Placed weights, std::uint32_t flags = 0) const = 0;
  [[nodiscard]] virtual CallArguments stage_call(const Call& call, const Buffers& buffers = {}) const = 0;

  // `values` is what weights() gave.
  [[nodiscard]] virtual std::shared_ptr<Pool> pool(std::shared_ptr<const Matrix> values, XFamily family,
                                                   std::uint64_t seed) const = 0;
  [[nodiscard]] virtual Limits limits() const = 0;
  [[nodiscard]] virtual Work work(const Call& call) const = 0;
  // Of a row of Problem::side.
  [[nodiscard]] virtual std::size_t side_bytes(const Call& call) const = 0;
  // For the timed outputs of calls like this one.
  [[nodiscard]] virtual Sketch sketch(const Matrix& values, const Call& call, std::uint64_t sign_seed) const = 0;
};

// Each is defined in the operation's folder.
std::unique_ptr<const Operation> make_projection(const Weights& weights);
std::unique_ptr<const Operation> make_experts(const Weights& weights);

// That of a plan with these weights.
inline std::unique_ptr<const Operation> operation_of(const Weights& weights) {
  return weights.experts ? make_experts(weights) : make_projection(weights);
}

inline Work work_of(const Layer& layer, std::int64_t m) {
  return operation_of(weights_of(layer, 0))->work(call_of(layer, m));
}

}  // namespace thinmm::reference
