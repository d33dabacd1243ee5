#include "conformance/mutation/memory.hpp"

#include <utility>

namespace thinmm::mutation {
namespace {

using Key = std::vector<std::int64_t>;

std::int64_t address(const void* pointer) { return reinterpret_cast<std::int64_t>(pointer); }

// The arguments of the call come first, in the order of Argument.
Key key_of(const Product& p, Argument left_out) {
  Key key{address(p.call.x), p.call.m,     p.call.ldx,           address(p.call.y),       p.call.ldy,
          p.call.first_row,  p.call.rows,  address(p.call.bias), address(p.weights.data), p.weights.n,
          p.weights.k,       p.weights.ld, p.weights.dtype,      p.weights.flags};
  if (left_out < Argument::kWeights) key.at(static_cast<std::size_t>(left_out)) = 0;
  return key;
}

Key key_of(const Mixture& mixture, const void* source, Argument left_out) {
  Key key = key_of(mixture.outline(source), left_out);
  key.push_back(mixture.layer.experts);
  if (left_out != Argument::kRouting) key.insert(key.end(), {address(mixture.call.ids), address(mixture.call.weights)});
  if (left_out != Argument::kTopK) key.push_back(mixture.call.top_k);
  if (left_out != Argument::kActivation) key.push_back(mixture.layer.activation);
  return key;
}

}  // namespace

bool LastCall::meets(Key key) {
  if (key == key_) return true;
  key_ = std::move(key);
  values_ = {};
  return false;
}

const void* LastCall::values(std::size_t array, const void* now, std::int64_t bytes) {
  std::vector<std::byte>& copy = values_.at(array);
  if (copy.empty()) copy.assign(static_cast<const std::byte*>(now), static_cast<const std::byte*>(now) + bytes);
  return copy.data();
}

Product LastCall::recall(Argument left_out, const Product& now) {
  if (!meets(key_of(now, left_out))) product_ = now;
  Product remembered = product_;
  const std::int64_t span = ((now.weights.n - 1) * now.weights.ld) + now.weights.k;
  if (left_out == Argument::kWeights)
    remembered.weights.data = values(0, now.weights.data, span * (now.w_is_f32() ? 4 : 2));
  return remembered;
}

Mixture LastCall::recall(Argument left_out, const Mixture& now, const void* source) {
  if (!meets(key_of(now, source, left_out))) mixture_ = now;
  // The weights are a plan's copy, and that of the remembered call may be gone.
  Mixture remembered{now.layer, mixture_.call};
  remembered.layer.activation = mixture_.layer.activation;
  if (left_out == Argument::kWeights) {
    const std::int64_t bytes = 2 * now.layer.experts * now.layer.inner * now.layer.hidden;
    remembered.layer.gate_up = values(0, now.layer.gate_up, 2 * bytes);
    remembered.layer.down = values(1, now.layer.down, bytes);
  }
  if (left_out == Argument::kIds)
    remembered.call.ids = static_cast<const std::int32_t*>(values(0, now.call.ids, 4 * now.slots()));
  if (left_out == Argument::kSlotWeights)
    remembered.call.weights = static_cast<const float*>(values(0, now.call.weights, 4 * now.slots()));
  return remembered;
}

}  // namespace thinmm::mutation
