#include "cuda/device_packer.hpp"

#include "cuda/launch.cuh"
#include "format/lane.hpp"

namespace thinmm::gpu {
namespace {

__device__ std::uint64_t add(std::uint64_t* counter, int amount) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(counter), static_cast<unsigned long long>(amount));
}

// A warp for each row.
__global__ void choose_scales(format::Matrix matrix, std::int64_t padded_rows, std::uint32_t* scales) {
  __shared__ std::uint32_t histograms[kBlockWarps][format::kExponents];
  std::uint32_t* counts = histograms[threadIdx.y];
  for (std::int64_t row = first_item(); row < padded_rows; row += item_stride()) {
    for (int exponent = lane_index(); exponent < format::kExponents; exponent += format::kLanes) counts[exponent] = 0;
    __syncwarp();
    for (std::int64_t column = lane_index(); column < matrix.k; column += format::kLanes) {
      const std::uint32_t bits = matrix.term(row, column);
      if ((bits & format::kMagnitude) != 0) atomicAdd(&counts[format::exponent_of(bits)], 1);
    }
    __syncwarp();
    if (lane_index() == 0) scales[row] = format::scale_of(format::best_base(counts));
    __syncwarp();
  }
}

// A warp for each tile, in this kernel and the next.
__global__ void count_escapes(format::Matrix matrix, const std::uint32_t* scales, std::int64_t row_tiles,
                              std::int64_t tiles, format::Census* tally) {
  for (std::int64_t tile = first_item(); tile < tiles; tile += item_stride()) {
    const int mine = format::encode_lane(matrix, scales, format::corner_of(tile, row_tiles), lane_index()).escapes;
    const int escapes = __reduce_add_sync(kAllLanes, mine);
    if (lane_index() != 0 || escapes == 0) continue;
    add(&tally->escapes, escapes);
    if (escapes <= format::kRecords) continue;
    add(&tally->spilled, format::spilled_escapes(escapes));
    add(&tally->spill_groups, format::spill_groups(escapes));
  }
}

// Where a tile's spill groups lie depends on timing. What they hold, and so every result, does not.
__global__ void pack_tiles(format::Matrix matrix, format::Packed packed, std::uint64_t room,
                           std::uint64_t* next_group) {
  const int lane = lane_index();
  for (std::int64_t tile = first_item(); tile < packed.row_tiles * packed.k_blocks; tile += item_stride()) {
    const format::LaneCodes codes =
        format::encode_lane(matrix, packed.scales, format::corner_of(tile, packed.row_tiles), lane);
    int through_mine = codes.escapes;
    for (int distance = 1; distance < format::kLanes; distance *= 2) {
      const int below = __shfl_up_sync(kAllLanes, through_mine, distance);
      if (lane >= distance) through_mine += below;
    }
    format::EscapePlace place{.before = through_mine - codes.escapes,
                              .total = __shfl_sync(kAllLanes, through_mine, format::kLanes - 1)};
    const int groups = format::spill_groups(place.total);
    const std::uint64_t first_group = __shfl_sync(kAllLanes, lane == 0 && groups > 0 ? add(next_group, groups) : 0, 0);
    if (first_group + groups > room) continue;
    place.spill_group = static_cast<std::uint32_t>(first_group);
    format::store_lane(matrix, packed, tile, lane, codes, place);
    __syncwarp();
    if (lane == 0 && place.total > 0) format::mark_halves(packed.records[tile]);
  }
}

// A warp for each row. The padding up to ld is zeroed too, so that no copy engine reads uninitialised memory.
__global__ void split_rows(format::Matrix matrix, std::uint16_t* out, std::int64_t ld) {
  for (std::int64_t row = first_item(); row < matrix.term_rows(); row += item_stride()) {
    for (std::int64_t column = lane_index(); column < ld; column += format::kLanes)
      out[row * ld + column] = matrix.term(row, column);
  }
}

// A warp for each row. cudaMemcpy2D would limit the pitch to 2 GiB.
__global__ void copy_rows(format::RowCopy rows) {
  for (auto row = static_cast<std::size_t>(first_item()); row < rows.rows; row += item_stride()) {
    const auto* from =
        reinterpret_cast<const std::uint16_t*>(static_cast<const char*>(rows.from) + row * rows.from_pitch);
    auto* to = reinterpret_cast<std::uint16_t*>(static_cast<char*>(rows.to) + row * rows.to_pitch);
    for (std::size_t i = lane_index(); i < rows.row_bytes / sizeof(std::uint16_t); i += format::kLanes) to[i] = from[i];
  }
}

}  // namespace

format::Census DevicePacker::survey(const format::Matrix& matrix, std::uint32_t* scales, format::Census* tally) {
  const format::Layout layout = format::Layout::of(matrix.term_rows(), matrix.k);
  const std::int64_t padded_rows = layout.row_tiles * format::kTileRows;
  zero(tally, sizeof(format::Census));
  launch_warps(choose_scales, padded_rows, stream_, matrix, padded_rows, scales);
  launch_warps(count_escapes, layout.tiles(), stream_, matrix, scales, layout.row_tiles, layout.tiles(), tally);
  return read(tally);
}

format::Census DevicePacker::read(const format::Census* tally) {
  format::Census census;
  check(cudaMemcpyAsync(&census, tally, sizeof census, cudaMemcpyDeviceToHost, stream_), "counting escapes");
  finish();
  return census;
}

bool DevicePacker::pack(const format::Matrix& matrix, const std::uint32_t* scales, const format::Packed& into,
                        std::int64_t spill_groups, format::Census* tally) {
  const format::Layout layout{into.row_tiles, into.k_blocks, spill_groups};
  const auto room = static_cast<std::uint64_t>(spill_groups);
  zero(into.records, layout.tiles() * sizeof(format::Records));
  if (room > 0) zero(into.spill, room * sizeof(format::Records));
  zero(tally, sizeof(format::Census));
  check(cudaMemcpyAsync(into.scales, scales, layout.scale_bytes(), cudaMemcpyDeviceToDevice, stream_),
        "copying the scales");
  launch_warps(pack_tiles, layout.tiles(), stream_, matrix, into, room, &tally->spill_groups);
  return read(tally).spill_groups <= room;
}

void DevicePacker::split(const format::Matrix& matrix, std::uint16_t* out, std::int64_t ld) {
  launch_warps(split_rows, matrix.term_rows(), stream_, matrix, out, ld);
}

void DevicePacker::copy(const format::RowCopy& rows) {
  launch_warps(copy_rows, static_cast<std::int64_t>(rows.rows), stream_, rows);
}

// From pageable memory, CUDA has read the source by the time that it returns.
void DevicePacker::upload(void* to, const void* from, std::size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_), "copying to the device");
}

void DevicePacker::finish() { check(cudaStreamSynchronize(stream_), "packing the weights"); }

void DevicePacker::zero(void* memory, std::size_t bytes) {
  check(cudaMemsetAsync(memory, 0, bytes, stream_), "clearing memory");
}

}  // namespace thinmm::gpu
