#include "api/regions.hpp"

#include "api/validate.hpp"

namespace thinmm::api {
namespace {

// Exact, because x and y may be column blocks of one buffer.
bool overlap(const Region& a, const Region& b) {
  if (a.end() <= b.start || b.end() <= a.start) return false;
  if (a.rows > b.rows) return overlap(b, a);
  for (std::uint64_t row = 0; row < a.rows; ++row) {
    const std::uintptr_t start = a.start + row * a.pitch;
    const std::uint64_t first_not_before =
        start < b.start + b.row_bytes ? 0 : (start - b.start - b.row_bytes) / b.pitch + 1;
    if (first_not_before < b.rows && b.start + first_not_before * b.pitch < start + a.row_bytes) return true;
  }
  return false;
}

}  // namespace

Region region_of(const Operand& operand) {
  const auto& [name, data, rows, columns, ld_name, ld, element_bytes] = operand;
  const auto start = reinterpret_cast<std::uintptr_t>(&required(static_cast<const char*>(data), name));
  if (start % element_bytes != 0)
    refuse("The pointer ", name, " is not aligned to its ", element_bytes, "-byte elements.");
  if (ld < columns) refuse("The pitch ", ld_name, " = ", ld, " is less than the ", columns, " columns of ", name, ".");
  if (ld > kMaxBytes / element_bytes / rows) {
    refuse("The size of ", name, " overflows: ", rows, " rows with ", ld_name, " = ", ld, " are too large.");
  }
  return {start, static_cast<std::uint64_t>(rows), static_cast<std::uint64_t>(columns * element_bytes),
          static_cast<std::uint64_t>(ld * element_bytes)};
}

void check_apart(const Region& written, const char* written_name, const Region& other, const char* other_name) {
  if (overlap(written, other)) refuse("The memory of ", written_name, " overlaps that of ", other_name, ".");
}

Region workspace_region(const void* workspace, std::size_t bytes, std::size_t needed) {
  const auto start = reinterpret_cast<std::uintptr_t>(workspace);
  if (start == 0) refuse("The argument workspace is null, and this call needs ", needed, " bytes of it.");
  if (bytes < needed) {
    refuse("The workspace is too small: workspace_bytes = ", bytes, ", and this call needs ", needed, ".");
  }
  if (start % kBufferAlignment != 0) refuse("The workspace is not ", kBufferAlignment, "-byte aligned.");
  return {start, 1, needed, needed};
}

}  // namespace thinmm::api
