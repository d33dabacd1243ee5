#include "api/validate.hpp"

#include "api/regions.hpp"
#include "plan/problem.hpp"

namespace thinmm::api {
namespace {

constexpr std::uint32_t kKnownFlags = THINMM_HOST | THINMM_COMPACT | THINMM_BATCH_INVARIANT | THINMM_Y_F32;
constexpr std::uint32_t kMaxStructSize = 4096;

Region matrix_region(const format::Matrix& matrix, const char* name) {
  return region_of({name, matrix.data, matrix.n, matrix.k, "ld", matrix.ld, matrix.element_bytes()});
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
    const Region workspace = workspace_region(call.workspace, call.workspace_bytes,
                                              std::clamp(call.workspace_bytes, least, plan.workspace_bytes()));
    check_apart(y, "y", workspace, "the workspace");
    check_inputs(workspace, "the workspace");
  }
}

}  // namespace thinmm::api
