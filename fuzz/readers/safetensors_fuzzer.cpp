// Any bytes give an InputError, or tensors that lie inside the file and have the size of their shape.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "reference/safetensors.hpp"
#include "support/input_error.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace reference = thinmm::reference;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    for (const reference::TensorEntry& tensor : reference::parse_safetensors(bytes, size, "input")) {
      if (tensor.offset > size || tensor.bytes > size - tensor.offset) std::abort();
      long double bf16_bytes = 2;
      for (const std::uint64_t extent : tensor.shape) bf16_bytes *= static_cast<long double>(extent);
      if (tensor.dtype == "BF16" && bf16_bytes != static_cast<long double>(tensor.bytes)) std::abort();
    }
  } catch (const thinmm::support::InputError&) {
    return 0;
  }
  return 0;
}
