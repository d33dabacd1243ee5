#pragma once

#include <cuda.h>

#include <cstdint>

#include "format/bf16.hpp"

namespace thinmm::sm90 {

// Whether the bulk copy engine can address the rows of this BF16 matrix.
bool is_mappable(const format::Matrix& matrix);

// Boxes of 64 columns by `box_rows`, swizzled, and zero past the matrix's edges. Each thread keeps its recent maps.
CUtensorMap tensor_map(const format::Matrix& matrix, std::uint32_t box_rows);

// Looks the driver's encoder up, which the first call would otherwise do.
void load_tensor_map_encoder();

}  // namespace thinmm::sm90
