// What a kernel remembers of its last call, under a key that leaves out one argument.
#pragma once

#include <cstddef>
#include <vector>

#include "conformance/honest/product.hpp"
#include "conformance/mutation/grammar.hpp"

namespace thinmm::mutation {

class LastCall {
 public:
  // The remembered call if its key is that of `now`, and else `now`, which is remembered instead.
  Product recall(Argument left_out, const Product& now);

 private:
  Product product_{};
  std::vector<std::byte> weights_;  // a copy, if the key leaves out their values
};

}  // namespace thinmm::mutation
