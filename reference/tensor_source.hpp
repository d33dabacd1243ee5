// Where a checkpoint keeps a weight matrix.
#pragma once

#include <cstdint>
#include <string>

namespace thinmm::reference {

// n * k contiguous little-endian elements of the layer's type, starting `offset` bytes into the file.
struct TensorSource {
  std::string file;
  std::string tensor;  // its name, for messages
  std::uint64_t offset = 0;

  bool operator==(const TensorSource&) const = default;
};

}  // namespace thinmm::reference
