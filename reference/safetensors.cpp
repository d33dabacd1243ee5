#include "reference/safetensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "support/input_error.hpp"
#include "support/json_nesting.hpp"

namespace thinmm::reference {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr std::uint64_t kLengthBytes = sizeof(std::uint64_t);
constexpr int kMaxNesting = 8;

[[noreturn]] void fail(const std::string& file, const std::string& cause) { throw support::InputError(file, 0, cause); }

[[noreturn]] void fail(const TensorEntry& tensor, const std::string& cause) {
  fail(tensor.file, fmt::format("tensor {}: {}", support::in_quotes(tensor.name), cause));
}

// 0 for a type newer than this list. Such a tensor is never read, so it need not stop the others.
std::uint64_t element_bytes(std::string_view dtype) {
  static const std::map<std::string_view, std::uint64_t> kBytes{
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"F8_E5M2", 1}, {"F8_E4M3", 1}, {"U16", 2}, {"I16", 2}, {"F16", 2},
      {"BF16", 2}, {"U32", 4}, {"I32", 4}, {"F32", 4},     {"U64", 8},     {"I64", 8}, {"F64", 8},
  };
  return kBytes.contains(dtype) ? kBytes.at(dtype) : 0;
}

json parse_object(std::string_view text, const std::string& file, std::string_view what) {
  support::refuse_deep_nesting(text, file, kMaxNesting);
  json value;
  try {
    value = json::parse(text);
  } catch (const json::parse_error& error) {
    const auto line = 1 + std::ranges::count(text.substr(0, error.byte - 1), '\n');
    throw support::InputError(file, line, fmt::format("the {} is not valid JSON, at its byte {}", what, error.byte));
  } catch (const json::out_of_range&) {
    fail(file, fmt::format("the {} holds a number that is too large", what));
  }
  if (!value.is_object()) fail(file, fmt::format("the {} is not a JSON object", what));
  return value;
}

// Names are shown in terminals and reports as they are.
bool is_printable_name(std::string_view name) {
  const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7F; };
  return !name.empty() && name.size() <= kMaxTensorNameBytes && std::ranges::none_of(name, is_control);
}

std::uint64_t header_length(std::string_view start, std::uint64_t file_bytes, const std::string& file) {
  if (start.size() < kLengthBytes) fail(file, fmt::format("{} bytes are too few for a safetensors file", file_bytes));
  if (start.starts_with("version ")) fail(file, "this is a Git LFS pointer, not the weights: run 'git lfs pull'");
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > kMaxHeaderBytes) {
    fail(file, fmt::format("not a safetensors file, or its header of {} bytes is past the limit of {}", length,
                           kMaxHeaderBytes));
  }
  if (kLengthBytes + length > file_bytes) {
    fail(file, fmt::format("truncated: the header alone needs {} bytes, and the file has {}", kLengthBytes + length,
                           file_bytes));
  }
  return length;
}

std::vector<std::uint64_t> whole_numbers(const TensorEntry& tensor, const json& fields, const char* key) {
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() || list->size() > kMaxTensorRank) {
    fail(tensor, fmt::format("'{}' must be a list of at most {} numbers", key, kMaxTensorRank));
  }
  std::vector<std::uint64_t> numbers;
  for (const json& number : *list) {
    if (!number.is_number_unsigned()) fail(tensor, fmt::format("'{}' must hold whole numbers from 0 up", key));
    numbers.push_back(number.get<std::uint64_t>());
  }
  return numbers;
}

void require_bytes_of_shape(const TensorEntry& tensor) {
  std::uint64_t needed = element_bytes(tensor.dtype);
  if (needed == 0) return;
  for (const std::uint64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(needed, extent, &needed)) fail(tensor, "its shape overflows 64 bits");
  }
  if (needed != tensor.bytes) {
    fail(tensor, fmt::format("its shape needs {} bytes, but its offsets span {}", needed, tensor.bytes));
  }
}

void parse_fields(TensorEntry& tensor, const json& fields, std::uint64_t data_start, std::uint64_t file_bytes) {
  if (!is_printable_name(tensor.name)) {
    fail(tensor, fmt::format("a name has 1 to {} bytes and no control characters", kMaxTensorNameBytes));
  }
  const auto dtype = fields.find("dtype");
  if (dtype == fields.end() || !dtype->is_string() || !is_printable_name(dtype->get<std::string>())) {
    fail(tensor, "'dtype' must be a type's name");
  }
  tensor.dtype = dtype->get<std::string>();
  tensor.shape = whole_numbers(tensor, fields, "shape");
  const std::vector<std::uint64_t> range = whole_numbers(tensor, fields, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) fail(tensor, "'data_offsets' must be [begin, end]");
  if (range[1] > file_bytes - data_start) {
    fail(tensor, fmt::format("it ends at byte {} of the data, which has only {}: is the file truncated?", range[1],
                             file_bytes - data_start));
  }
  tensor.offset = data_start + range[0];
  tensor.bytes = range[1] - range[0];
  require_bytes_of_shape(tensor);
}

void read_at(const std::string& file, std::uint64_t offset, std::span<char> out) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) fail(file, "cannot read it: " + std::generic_category().message(errno));
  stream.seekg(static_cast<std::streamoff>(offset));
  if (!stream.read(out.data(), static_cast<std::streamsize>(out.size()))) {
    fail(file, fmt::format("cannot read {} bytes at byte {}: has the file changed?", out.size(), offset));
  }
}

bool stays_in_folder(const std::filesystem::path& path) {
  return path.is_relative() && std::find(path.begin(), path.end(), "..") == path.end();
}

}  // namespace

std::vector<TensorEntry> parse_safetensors(std::string_view start, std::uint64_t file_bytes, const std::string& file) {
  const std::uint64_t length = header_length(start, file_bytes, file);
  const json header = parse_object(start.substr(kLengthBytes, length), file, "header");
  if (header.size() > kMaxTensors) fail(file, fmt::format("more than the limit of {} tensors", kMaxTensors));

  std::vector<TensorEntry> tensors;
  for (const auto& [name, fields] : header.items()) {
    if (name == "__metadata__") continue;
    parse_fields(tensors.emplace_back(TensorEntry{.file = file, .name = name}), fields, kLengthBytes + length,
                 file_bytes);
  }
  std::ranges::sort(tensors, {}, [](const TensorEntry& tensor) { return std::pair(tensor.offset, tensor.bytes); });
  std::uint64_t end = kLengthBytes + length;
  for (const TensorEntry& tensor : tensors) {
    if (tensor.offset < end) fail(tensor, "it overlaps the tensor before it");
    if (tensor.offset > end) fail(tensor, fmt::format("the {} bytes before it are no tensor's", tensor.offset - end));
    end += tensor.bytes;
  }
  if (end != file_bytes) fail(file, fmt::format("its last {} bytes are no tensor's", file_bytes - end));
  return tensors;
}

std::vector<TensorEntry> read_safetensors(const std::string& file) {
  std::error_code error;
  const std::uint64_t file_bytes = std::filesystem::file_size(file, error);
  if (error) fail(file, "cannot read it: " + error.message());
  std::string start(std::min(kLengthBytes, file_bytes), '\0');
  read_at(file, 0, start);
  start.resize(kLengthBytes + header_length(start, file_bytes, file));
  read_at(file, 0, start);
  return parse_safetensors(start, file_bytes, file);
}

std::map<std::string, std::string> parse_shard_index(std::string_view text, const std::string& file) {
  const json index = parse_object(text, file, "index");
  const auto shards = index.find("weight_map");
  if (shards == index.end() || !shards->is_object()) fail(file, "not a safetensors index: it has no 'weight_map'");
  if (shards->size() > kMaxTensors) fail(file, fmt::format("more than the limit of {} tensors", kMaxTensors));
  std::map<std::string, std::string> shard_of;
  for (const auto& [name, value] : shards->items()) {
    const std::string shard = value.is_string() ? value.get<std::string>() : "";
    if (!is_printable_name(shard) || !stays_in_folder(shard)) {
      fail(file, fmt::format("the shard of {} must be a file inside the index's folder", support::in_quotes(name)));
    }
    shard_of.emplace(name, shard);
  }
  return shard_of;
}

void read_tensor(const TensorSource& tensor, std::span<std::byte> out) {
  read_at(tensor.file, tensor.offset, {reinterpret_cast<char*>(out.data()), out.size()});
}

}  // namespace thinmm::reference
