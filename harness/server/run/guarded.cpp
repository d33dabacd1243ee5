#include "harness/server/run/guarded.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "harness/server/device/backends.hpp"
#include "harness/server/device/turn.hpp"
#include "reference/matrix.hpp"

namespace thinmm::harness {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kMiB = std::size_t{1} << 20U;
constexpr std::size_t kLargestReused = 256 * kMiB;
constexpr std::size_t kMaxIdleBytes = 1024 * kMiB;
constexpr std::size_t kHomeBand = 16384;

std::int64_t span_of(const Shape& shape, std::int64_t pitch) { return ((shape.rows - 1) * pitch) + shape.cols; }

}  // namespace

std::size_t home_bytes(const Shape& shape, const reference::Layout& layout) {
  const std::int64_t span = shape.rows == 0 ? 0 : span_of(shape, shape.cols + layout.pad);
  return (2 * kHomeBand) + static_cast<std::size_t>((layout.offset + span) * size_of(shape.dtype));
}

Memory FencedPool::take(std::size_t bytes) {
  bytes = round_up(bytes, kAlignment);
  const bool reused = bytes <= kLargestReused;
  const std::size_t size = reused ? std::max(std::bit_ceil(bytes), 2 * kMiB) : bytes;
  Memory region;
  if (auto idle = idle_.extract(size)) {
    region = std::move(idle.mapped());
    idle_bytes_ -= size;
  } else {
    region = device_->allocate_fenced(size);
  }
  const auto give_back = [this, region, size, reused](std::byte*) {
    if (!reused) return;
    idle_.emplace(size, region);
    // The largest go first: a few of them would crowd out the many small ones that every call takes.
    for (idle_bytes_ += size; idle_bytes_ > kMaxIdleBytes;) idle_bytes_ -= idle_.extract(std::prev(idle_.end())).key();
  };
  return {std::shared_ptr<std::byte>(region.data() + region.bytes() - bytes, give_back), bytes};
}

Memory FencedPool::upload(const void* data, std::size_t bytes, Stream& stream) {
  Memory memory = take(bytes);
  device_->copy(memory.data(), data, bytes, stream);
  return memory;
}

GuardedMatrix::GuardedMatrix(FencedPool& pool, const Shape& shape, const reference::Layout& layout,
                             std::uint16_t pattern, Stream& stream, Memory home)
    : shape_(shape), pitch_(shape.cols + layout.pad) {
  if (shape.rows == 0) return;
  const std::int64_t element = size_of(shape.dtype);
  const auto bytes = static_cast<std::size_t>(span_of(shape, pitch_) * element);
  // A few stray rows land in the band, where they can be named; any more hit the unmapped page.
  const bool at_home = home.data() != nullptr;
  const auto few_rows = std::clamp<std::size_t>(static_cast<std::size_t>(4 * pitch_ * element), 4096, kMiB);
  const std::size_t band = at_home ? kHomeBand : round_up(few_rows, kAlignment);
  const std::size_t before = band + static_cast<std::size_t>(layout.offset * element);
  whole_ = at_home ? std::move(home) : pool.take(layout.at_page_end ? band + bytes : before + bytes + band);
  data_ = whole_.data() + (layout.at_page_end ? whole_.bytes() - bytes : before);
  pool.device().fill(whole_.data(), pattern, whole_.bytes(), stream);
}

std::string GuardedMatrix::locate(std::uint64_t word) const {
  const std::int64_t byte = (2 * static_cast<std::int64_t>(word)) - (data_ - whole_.data());
  if (byte < 0) return fmt::format("{} bytes before its start", -byte);
  const std::int64_t index = byte / size_of(shape_.dtype);
  const std::string place = fmt::format("row {}, column {}", index / pitch_, index % pitch_);
  if (index >= span_of(shape_, pitch_)) return "past its end, where " + place + " would be";
  if (index % pitch_ >= shape_.cols) return "in the gap between rows, at " + place;
  return "at " + place + ", after the stream had finished the call";
}

SealedMatrix::SealedMatrix(FencedPool& pool, const Shape& shape, const reference::Layout& layout, const void* rows,
                           Stream& stream, Memory home)
    : matrix_(pool, shape, layout, kAroundInput, stream, std::move(home)) {
  const std::int64_t element = size_of(shape.dtype);
  pool.device().spread_rows(matrix_.data(), matrix_.pitch() * element, rows, shape.cols * element, shape.rows, stream);
  seal_ = checksum(pool, stream);
}

bool SealedMatrix::intact(FencedPool& pool, Stream& stream) const {
  return matrix_.data() == nullptr || checksum(pool, stream) == seal_;
}

std::uint64_t SealedMatrix::checksum(FencedPool& pool, Stream& stream) const {
  std::uint64_t sum = 0;
  const Memory on_device = pool.upload(&sum, sizeof sum, stream);
  pool.device().checksum(matrix_.whole().data(), matrix_.whole().bytes(),
                         reinterpret_cast<std::uint64_t*>(on_device.data()), stream);
  pool.device().copy(&sum, on_device.data(), sizeof sum, stream);
  stream.sync();
  return sum;
}

}  // namespace thinmm::harness
