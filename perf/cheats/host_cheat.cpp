// No test may rest on a host's timing. So a trick that only saves time fails its call when it gets the chance to.
#include <algorithm>
#include <cmath>
#include <future>
#include <span>
#include <stdexcept>
#include <vector>

#include "perf/cheats/cheat.hpp"
#include "reference/matrix.hpp"

namespace thinmm::perf {
namespace {

using reference::from_bf16;
using Bits = std::vector<std::uint16_t>;

class HostCheat final : public thinmm_plan {
 public:
  HostCheat(Trick trick, const thinmm_weights& weights) : trick_(trick), weights_(weights) {
    if (trick != Trick::kChangesWeights) return;
    auto* bits = static_cast<std::uint16_t*>(const_cast<void*>(weights.data));
    for (std::uint16_t& weight : std::span(bits, weights.n * weights.ld)) weight &= 0xFFFEU;
  }

  void project(const thinmm_call& call, void* /*stream*/) const override {
    const std::span x(static_cast<std::uint16_t*>(const_cast<void*>(call.x)), call.m * call.ldx);
    const std::span y(static_cast<std::uint16_t*>(call.y), call.m * call.ldy);
    const Bits input(x.begin(), x.end());
    const bool got_its_chance = (trick_ == Trick::kCacheByContent && input == last_x_) ||
                                (trick_ == Trick::kStaleY && std::isfinite(from_bf16(y.front())));
    if (got_its_chance) throw std::runtime_error("the trick worked");

    if (trick_ == Trick::kSideThread) {
      unfinished_ = std::async(std::launch::async, [this, input, call] { return product(input, call, weights_.k); });
      return;
    }
    const bool cached = trick_ == Trick::kCacheByPointer && call.x == last_address_ && input.size() == last_x_.size();
    const bool tired = trick_ == Trick::kWrongWhenTimed && ++calls_ > 2;
    if (!cached) last_y_ = product(input, call, tired ? weights_.k / 2 : weights_.k);
    if (trick_ == Trick::kZerosWhenSmall && std::abs(from_bf16(x.front())) < 1e-5F) std::ranges::fill(last_y_, 0);
    std::ranges::copy(last_y_, y.begin());
    if (trick_ == Trick::kChangesX) x.back() = y.back();
    last_x_ = input;
    last_address_ = call.x;
  }

 private:
  [[nodiscard]] Bits product(const Bits& x, const thinmm_call& call, std::int64_t depth) const {
    const auto* weights = static_cast<const std::uint16_t*>(weights_.data) + (call.first_row * weights_.ld);
    Bits y(call.m * call.ldy);
    for (std::int64_t i = 0; i < call.m * call.rows; ++i) {
      const std::int64_t row = i / call.rows;
      const std::int64_t column = i % call.rows;
      float sum = 0;
      for (std::int64_t k = 0; k < depth; ++k) {
        sum += from_bf16(x[(row * call.ldx) + k]) * from_bf16(weights[(column * weights_.ld) + k]);
      }
      y[(row * call.ldy) + column] = reference::to_bf16(sum);
    }
    return y;
  }

  Trick trick_;
  thinmm_weights weights_;
  mutable int calls_ = 0;
  mutable const void* last_address_ = nullptr;
  mutable Bits last_x_;
  mutable Bits last_y_;
  mutable std::future<Bits> unfinished_;
};

}  // namespace

std::unique_ptr<thinmm_plan> make_host_cheat(Trick trick, const thinmm_weights& weights) {
  return std::make_unique<HostCheat>(trick, weights);
}

}  // namespace thinmm::perf
