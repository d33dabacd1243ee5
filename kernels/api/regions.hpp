// The memory that a caller's pointers and sizes describe. Each function throws an Error that names the argument.
#pragma once

#include <cstddef>
#include <cstdint>

namespace thinmm::api {

// More than any address space, and far enough below 2^63 that padded sizes cannot overflow.
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 52;

// The bytes of a row-major matrix, without the gaps between its rows.
struct Region {
  std::uintptr_t start = 0;
  std::uint64_t rows = 0;
  std::uint64_t row_bytes = 0;
  std::uint64_t pitch = 0;

  [[nodiscard]] std::uintptr_t end() const { return start + (rows - 1) * pitch + row_bytes; }
};

struct Operand {
  const char* name;
  const void* data;
  std::int64_t rows;
  std::int64_t columns;
  const char* ld_name;
  std::int64_t ld;
  std::int64_t element_bytes;
};

Region region_of(const Operand& operand);
Region workspace_region(const void* workspace, std::size_t bytes, std::size_t needed);
void check_apart(const Region& written, const char* written_name, const Region& other, const char* other_name);

}  // namespace thinmm::api
