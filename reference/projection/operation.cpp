// y = x * W[rows]^T + bias
#include "reference/operation.hpp"

#include <numeric>

#include "reference/data.hpp"
#include "reference/projection/problem.hpp"
#include "support/parallel.hpp"

namespace thinmm::reference {
namespace {

class Projection final : public Operation {
 public:
  explicit Projection(Weights weights) : weights_(std::move(weights)) {}

  [[nodiscard]] Matrix weights() const override { return make_weights(weights_); }

  [[nodiscard]] PlanArguments stage_plan(Placed w, std::uint32_t flags) const override {
    const auto flag = [](bool set, std::uint32_t bit) { return set ? bit : 0U; };
    return thinmm_weights{.struct_size = sizeof(thinmm_weights),
                          .flags = flags | flag(weights_.compact, THINMM_COMPACT) | flag(weights_.y_f32, THINMM_Y_F32) |
                                   flag(weights_.batch_invariant, THINMM_BATCH_INVARIANT),
                          .data = w.data,
                          .n = weights_.n,
                          .k = weights_.k,
                          .ld = std::max(w.pitch, weights_.k),
                          .dtype = weights_.dtype == Dtype::kBf16 ? THINMM_BF16 : THINMM_F32};
  }

  [[nodiscard]] CallArguments stage_call(const Call& call, const Buffers& buffers) const override {
    return thinmm_call{.struct_size = sizeof(thinmm_call),
                       .x = buffers.x.data,
                       .m = call.m,
                       .ldx = std::max(buffers.x.pitch, weights_.k),
                       .y = buffers.y.data,
                       .ldy = std::max(buffers.y.pitch, call.rows_of(weights_.n)),
                       .first_row = call.first_row,
                       .rows = call.rows_of(weights_.n),
                       .bias = buffers.side.data,
                       .workspace = buffers.workspace.data(),
                       .workspace_bytes = buffers.workspace.size()};
  }

  [[nodiscard]] std::shared_ptr<Pool> pool(std::shared_ptr<const Matrix> values, XFamily family,
                                           std::uint64_t seed) const override {
    return std::make_shared<projection::RowPool>(weights_, std::move(values), family, seed);
  }

  [[nodiscard]] Limits limits() const override { return projection::limits_of(weights_.y_dtype(), weights_.k); }

  [[nodiscard]] Work work(const Call& call) const override {
    const auto weights = static_cast<double>(call.rows_of(weights_.n) * weights_.k);
    return {weights, weights * static_cast<double>(call.m)};
  }

  [[nodiscard]] std::size_t side_bytes(const Call& call) const override {
    return call.bias ? call.rows_of(weights_.n) * size_of(weights_.y_dtype()) : 0;
  }

  [[nodiscard]] Sketch sketch(const Matrix& values, const Call& call, std::uint64_t sign_seed) const override {
    const std::int64_t rows = call.rows_of(weights_.n);
    const auto k = static_cast<std::size_t>(values.cols());
    Sketch sketch{.entries = std::vector<SignedSums>(k)};
    std::vector<double> squares(k);
    support::parallel_for(values.cols(), 2 * rows, [&](std::int64_t begin, std::int64_t end) {
      std::vector<Signs> sums(static_cast<std::size_t>(end - begin));
      double own_squares = 0;
      for (std::int64_t row = 0; row < rows; ++row) {
        const Signs signs = signs_at(sign_seed, row);
        for (std::int64_t column = begin; column < end; ++column) {
          const double weight = values.at(call.first_row + row, column);
          for (std::size_t i = 0; i < kSignVectors; ++i) sums[column - begin][i] += weight * signs[i];
          own_squares += weight * weight;
        }
      }
      for (std::int64_t column = begin; column < end; ++column) {
        for (std::size_t i = 0; i < kSignVectors; ++i) {
          sketch.entries[column].sums[i] = static_cast<float>(sums[column - begin][i]);
        }
      }
      if (begin < end) squares[begin] = own_squares;
    });
    sketch.gain = std::accumulate(squares.begin(), squares.end(), 0.0) / static_cast<double>(k);
    return sketch;
  }

 private:
  Weights weights_;
};

}  // namespace

std::unique_ptr<const Operation> make_projection(const Weights& weights) {
  return std::make_unique<Projection>(weights);
}

}  // namespace thinmm::reference
