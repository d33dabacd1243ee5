// Device buffers that show an access out of bounds: by a fault at an unmapped page, or by a changed guard band.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "harness/server/device/device.hpp"
#include "reference/operation.hpp"

namespace thinmm::harness {

// Mapping memory costs more than a small case does, so it is reused.
class FencedPool {
 public:
  explicit FencedPool(Device& device) : device_(&device) {}

  // The last `bytes`, rounded up to 256, before an unmapped page. Drop it only when its work is done.
  Memory take(std::size_t bytes);

  // A copy of host data.
  Memory upload(const void* data, std::size_t bytes, Stream& stream);

  [[nodiscard]] Device& device() const { return *device_; }

 private:
  Device* device_;
  std::multimap<std::size_t, Memory> idle_;
  std::size_t idle_bytes_ = 0;
};

struct Shape {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  reference::Dtype dtype = reference::Dtype::kBf16;
};

// Of a home: memory for one matrix after another, each starting at the same address.
std::size_t home_bytes(const Shape& shape, const reference::Layout& layout);

// A matrix with a guard band before it and, unless it ends at the page, after it.
class GuardedMatrix {
 public:
  GuardedMatrix() = default;
  // All of it, the elements too, starts out as `pattern`. It takes all of `home`, unless that is empty.
  GuardedMatrix(FencedPool& pool, const Shape& shape, const reference::Layout& layout, std::uint16_t pattern,
                Stream& stream, Memory home = {});

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::int64_t pitch() const { return pitch_; }
  [[nodiscard]] reference::Placed placed() const { return {data_, pitch_}; }
  // The elements, the gaps between rows and the guard bands.
  [[nodiscard]] const Memory& whole() const { return whole_; }

  // Where a 16-bit word of whole() lies, relative to the matrix.
  [[nodiscard]] std::string locate(std::uint64_t word) const;

 private:
  Shape shape_;
  std::int64_t pitch_ = 0;
  Memory whole_;
  std::byte* data_ = nullptr;
};

// An input that is written once, and must never change.
class SealedMatrix {
 public:
  SealedMatrix() = default;
  SealedMatrix(FencedPool& pool, const Shape& shape, const reference::Layout& layout, const void* rows, Stream& stream,
               Memory home = {});

  [[nodiscard]] const GuardedMatrix& matrix() const { return matrix_; }
  // Synchronises the stream. True of an empty one.
  [[nodiscard]] bool intact(FencedPool& pool, Stream& stream) const;

 private:
  [[nodiscard]] std::uint64_t checksum(FencedPool& pool, Stream& stream) const;

  GuardedMatrix matrix_;
  std::uint64_t seal_ = 0;
};

}  // namespace thinmm::harness
