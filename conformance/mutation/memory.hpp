// What a kernel remembers of its last call, under a key that leaves out one argument.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "conformance/honest/product.hpp"
#include "conformance/mutation/grammar.hpp"
#include "conformance/mutation/mixture.hpp"

namespace thinmm::mutation {

class LastCall {
 public:
  // The remembered call if its key is that of `now`, and else `now`, which is remembered instead.
  Product recall(Argument left_out, const Product& now);
  // `source` is the address at which the weights were given.
  Mixture recall(Argument left_out, const Mixture& now, const void* source);

 private:
  // Forgets the values unless this is the last key. Returns whether it is.
  bool meets(std::vector<std::int64_t> key);
  // The first that were given under this key.
  const void* values(std::size_t array, const void* now, std::int64_t bytes);

  std::vector<std::int64_t> key_;
  Product product_{};
  Mixture mixture_{};
  std::array<std::vector<std::byte>, 2> values_;  // copies, if those are what the key leaves out
};

}  // namespace thinmm::mutation
