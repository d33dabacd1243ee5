#include "api/validate.hpp"
#include "plan/problem.hpp"

namespace thinmm::api {
namespace {

constexpr std::uint32_t kKnownFlags = THINMM_HOST | THINMM_COMPACT | THINMM_BATCH_INVARIANT | THINMM_Y_F32;
constexpr std::uint32_t kMaxStructSize = 4096;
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

void check_apart(const Region& written, const char* written_name, const Region& other, const char* other_name) {
  if (overlap(written, other)) refuse("The memory of ", written_name, " overlaps that of ", other_name, ".");
}

Region matrix_region(const format::Matrix& matrix, const char* name) {
  return region_of({name, matrix.data, matrix.n, matrix.k, "ld", matrix.ld, matrix.element_bytes()});
}

Region workspace_region(const thinmm_call& call, std::size_t needed) {
  const auto start = reinterpret_cast<std::uintptr_t>(call.workspace);
  if (start == 0) refuse("The argument workspace is null, and this plan needs ", needed, " bytes of it.");
  if (call.workspace_bytes < needed) {
    refuse("The workspace is too small: workspace_bytes = ", call.workspace_bytes, ", and this plan needs ", needed,
           ".");
  }
  if (start % kBufferAlignment != 0) refuse("The workspace is not ", kBufferAlignment, "-byte aligned.");
  return {start, 1, needed, needed};
}

}  // namespace

void check_struct_size(std::uint32_t size, std::size_t known_size, const char* name) {
  if (size < known_size || size > kMaxStructSize) {
    refuse("The field ", name, ".struct_size is ", size, "; set it to the size of the struct, ", known_size, ".");
  }
}

void check_excess_is_zero(const void* given, std::uint32_t size, std::size_t known_size, const char* name) {
  const auto* bytes = static_cast<const unsigned char*>(given);
  if (std::any_of(bytes + known_size, bytes + size, [](unsigned char byte) { return byte != 0; })) {
    refuse("The field ", name, ".struct_size is ", size, ", and the struct sets fields past the ", known_size,
           " bytes that this library knows.");
  }
}

void check_weights(const thinmm_weights& weights) {
  if (const std::uint32_t unknown = weights.flags & ~kKnownFlags; unknown != 0) {
    refuse("The field flags has an unknown flag: 0x", std::hex, unknown, ".");
  }
  if (weights.dtype != THINMM_BF16 && weights.dtype != THINMM_F32) {
    refuse("The field dtype is ", weights.dtype, ", neither THINMM_BF16 nor THINMM_F32.");
  }
  if (weights.n < 1) refuse("The size n = ", weights.n, " must be at least 1.");
  if (weights.k < 1) refuse("The size k = ", weights.k, " must be at least 1.");
  matrix_region(matrix_of(weights), "data");
}

void check_allocator(const thinmm_allocator& allocator) {
  if (allocator.allocate == nullptr || allocator.release == nullptr) {
    refuse("The allocator's allocate or release function is null.");
  }
}

void check_matrix(const thinmm_plan& plan, const void* data, std::int64_t ld, const char* name) {
  format::Matrix matrix = plan.weights().whole();
  matrix.data = data;
  matrix.ld = ld;
  matrix_region(matrix, name);
}

void check_call_shape(const thinmm_plan& plan, const thinmm_call& call) {
  const std::int64_t n = plan.weights().whole().n;
  if (call.m < 0) refuse("The size m = ", call.m, " is negative.");
  if (call.m > kMaxBytes) refuse("The size m = ", call.m, " overflows.");
  if (call.rows < 1) refuse("The count rows = ", call.rows, " must be at least 1.");
  if (call.first_row < 0 || call.rows > n || call.first_row > n - call.rows) {
    refuse("The range first_row = ", call.first_row, ", rows = ", call.rows, " lies outside the ", n, " rows of W.");
  }
}

void check_call_memory(const thinmm_plan& plan, const thinmm_call& call) {
  const format::Matrix& whole = plan.weights().whole();
  const std::int64_t bytes = y_bytes(plan.f32_output());
  const Region x = region_of({"x", call.x, call.m, whole.k, "ldx", call.ldx, 2});
  const Region y = region_of({"y", call.y, call.m, call.rows, "ldy", call.ldy, bytes});
  const auto check_inputs = [&](const Region& written, const char* name) {
    check_apart(written, name, x, "x");
    if (call.bias != nullptr) {
      check_apart(written, name, region_of({"bias", call.bias, 1, call.rows, "rows", call.rows, bytes}), "bias");
    }
    if (!plan.weights().compact()) check_apart(written, name, matrix_region(whole, "data"), "the weights");
  };
  check_inputs(y, "y");
  if (const std::size_t least = plan.least_workspace_bytes(); least != 0) {
    const Region workspace = workspace_region(call, std::clamp(call.workspace_bytes, least, plan.workspace_bytes()));
    check_apart(y, "y", workspace, "the workspace");
    check_inputs(workspace, "the workspace");
  }
}

}  // namespace thinmm::api
