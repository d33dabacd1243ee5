// The work of packing, done where the weights are: on the host or on a GPU stream.
#pragma once

#include <cstddef>
#include <cstdint>

#include "format/bf16.hpp"
#include "format/layout.hpp"

namespace thinmm::format {

struct Census {
  std::uint64_t escapes = 0;
  std::uint64_t spilled = 0;
  std::uint64_t spill_groups = 0;
};

// A block of rows in memory, in bytes.
struct RowCopy {
  void* to;
  std::size_t to_pitch;
  const void* from;
  std::size_t from_pitch;
  std::size_t row_bytes;
  std::size_t rows;
};

class Packer {
 public:
  Packer() = default;
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  virtual ~Packer() = default;

  // Chooses every row's scale, padding rows included, and counts what would escape. `tally` is scratch memory.
  virtual Census survey(const Matrix& matrix, std::uint32_t* scales, Census* tally) = 0;
  // Fills all of `into`, given a survey's scales. False if the spill list is too short for the matrix as it is now:
  // `into` is then safe to read, but wrong.
  virtual bool pack(const Matrix& matrix, const std::uint32_t* scales, const Packed& into, std::int64_t spill_groups,
                    Census* tally) = 0;
  virtual void unpack(const Packed& packed, std::int64_t rows, std::int64_t k, std::uint16_t* out, std::int64_t ld) = 0;
  // Writes the matrix's terms as plain BF16 rows.
  virtual void split(const Matrix& matrix, std::uint16_t* out, std::int64_t ld) = 0;
  virtual void copy(const RowCopy& rows) = 0;
  virtual void zero(void* memory, std::size_t bytes) = 0;
  // From the host's memory, which it has read when it returns.
  virtual void upload(void* to, const void* from, std::size_t bytes) = 0;
  // Waits for all of the above.
  virtual void finish() = 0;
};

}  // namespace thinmm::format
