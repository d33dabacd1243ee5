#include "sm90/parts/tensor_map.hpp"

#include <array>
#include <vector>

#include "cuda/driver.hpp"
#include "cuda/runtime.hpp"
#include "plan/config.hpp"
#include "plan/error.hpp"

namespace thinmm::sm90 {
namespace {

auto* encoder() {
  static auto* const kFunction =
      gpu::driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled", 12000);
  if (kFunction == nullptr) throw Error(THINMM_CUDA_ERROR, "The driver lacks cuTensorMapEncodeTiled.");
  return kFunction;
}

CUtensorMap encode(const format::Matrix& matrix, std::uint32_t box_rows) {
  const std::array<cuuint64_t, 2> extents{static_cast<cuuint64_t>(matrix.k), static_cast<cuuint64_t>(matrix.n)};
  const cuuint64_t pitch = matrix.ld * sizeof(std::uint16_t);
  const std::array<cuuint32_t, 2> box{kSwizzleColumns, box_rows};
  const std::array<cuuint32_t, 2> every_element{1, 1};
  CUtensorMap map{};
  const auto attempt = [&] {
    return encoder()(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, const_cast<void*>(matrix.data), extents.data(), &pitch,
                     box.data(), every_element.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                     CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  CUresult result = attempt();
  if (result == CUDA_ERROR_INVALID_CONTEXT) {
    // The driver needs a context, and a new thread has none until the runtime binds one.
    gpu::check(cudaSetDevice(gpu::current_device()), "binding the device to this thread");
    result = attempt();
  }
  gpu::check(result, "encoding a tensor map");
  return map;
}

}  // namespace

bool is_mappable(const format::Matrix& matrix) {
  return reinterpret_cast<std::uintptr_t>(matrix.data) % 16 == 0 && matrix.ld % 8 == 0 &&
         matrix.ld < std::int64_t{1} << 39;
}

CUtensorMap tensor_map(const format::Matrix& matrix, std::uint32_t box_rows) {
  using Key = std::array<std::uint64_t, 5>;
  struct Cached {
    Key key{};
    CUtensorMap map{};
  };
  constexpr int kIndexBits = 9;
  thread_local std::vector<Cached> cache(1 << kIndexBits);

  // A map holds nothing but these values, so an entry cannot go stale.
  const Key key{reinterpret_cast<std::uintptr_t>(matrix.data), static_cast<std::uint64_t>(matrix.n),
                static_cast<std::uint64_t>(matrix.k), static_cast<std::uint64_t>(matrix.ld), box_rows};
  std::uint64_t hash = 0;
  for (const std::uint64_t word : key) hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
  Cached& entry = cache[hash >> (64 - kIndexBits)];
  if (entry.key != key) entry = {key, encode(matrix, box_rows)};
  return entry.map;
}

void load_tensor_map_encoder() { static_cast<void>(encoder()); }

}  // namespace thinmm::sm90
