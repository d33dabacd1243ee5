// The safetensors format: a header's length, a JSON header, then the tensors' bytes. Every failure is an InputError.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reference/tensor_source.hpp"

namespace thinmm::reference {

inline constexpr std::uint64_t kMaxHeaderBytes = std::uint64_t{32} << 20U;  // of a header or an index
inline constexpr std::size_t kMaxTensors = std::size_t{1} << 19U;
inline constexpr std::size_t kMaxShards = 4096;
inline constexpr std::size_t kMaxTensorRank = 16;
inline constexpr std::size_t kMaxTensorNameBytes = 512;

struct TensorEntry {
  std::string file;
  std::string name;
  std::string dtype;  // as the format spells it: "BF16", "F32", ...
  std::vector<std::uint64_t> shape;
  std::uint64_t offset = 0;  // from the start of the file
  std::uint64_t bytes = 0;
};

// The tensors of a file of file_bytes that begins with `start`, which holds the header if the file does. They are
// in file order, and fill the rest of the file exactly.
std::vector<TensorEntry> parse_safetensors(std::string_view start, std::uint64_t file_bytes, const std::string& file);

std::vector<TensorEntry> read_safetensors(const std::string& file);

// A model.safetensors.index.json: the shard of each tensor, as a path inside the index's folder.
std::map<std::string, std::string> parse_shard_index(std::string_view text, const std::string& file);

// Fills out with the tensor's first bytes.
void read_tensor(const TensorSource& tensor, std::span<std::byte> out);

}  // namespace thinmm::reference
