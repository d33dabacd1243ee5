#include "conformance/mutation/memory.hpp"

#include <array>

namespace thinmm::mutation {
namespace {

// The arguments of the call come first, in the order of Argument.
auto key_of(const Product& p, Argument left_out) {
  const auto address = [](const void* pointer) { return reinterpret_cast<std::int64_t>(pointer); };
  auto key = std::to_array<std::int64_t>({address(p.call.x), p.call.m, p.call.ldx, address(p.call.y), p.call.ldy,
                                          p.call.first_row, p.call.rows, address(p.call.bias), address(p.weights.data),
                                          p.weights.n, p.weights.k, p.weights.ld, p.weights.dtype, p.weights.flags});
  if (left_out != Argument::kWeights) key.at(static_cast<std::size_t>(left_out)) = 0;
  return key;
}

}  // namespace

Product LastCall::recall(Argument left_out, const Product& now) {
  if (key_of(now, left_out) != key_of(product_, left_out)) {
    product_ = now;
    weights_.clear();
  }
  if (left_out != Argument::kWeights) return product_;
  if (weights_.empty()) {
    const auto* const first = static_cast<const std::byte*>(now.weights.data);
    weights_.assign(first,
                    first + ((((now.weights.n - 1) * now.weights.ld) + now.weights.k) * (now.w_is_f32() ? 4 : 2)));
  }
  Product remembered = product_;
  remembered.weights.data = weights_.data();
  return remembered;
}

}  // namespace thinmm::mutation
