// Any bytes give an InputError, or shards inside the index's folder.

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
    for (const auto& [tensor, shard] : reference::parse_shard_index(bytes, "input")) {
      if (shard.empty() || shard.starts_with('/') || ("/" + shard + "/").find("/../") != std::string::npos)
        std::abort();
    }
  } catch (const thinmm::support::InputError&) {
    return 0;
  }
  return 0;
}
