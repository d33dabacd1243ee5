#pragma once

#include "format/lane.hpp"
#include "format/packer.hpp"

namespace thinmm::format {

class HostPacker final : public Packer {
 public:
  Census survey(const Matrix& matrix, std::uint32_t* scales, Census* tally) override;
  bool pack(const Matrix& matrix, const std::uint32_t* scales, const Packed& into, std::int64_t spill_groups,
            Census* tally) override;
  void unpack(const Packed& packed, std::int64_t rows, std::int64_t k, std::uint16_t* out, std::int64_t ld) override;
  void split(const Matrix& matrix, std::uint16_t* out, std::int64_t ld) override;
  void copy(const RowCopy& rows) override;
  void zero(void* memory, std::size_t bytes) override { std::memset(memory, 0, bytes); }
  void upload(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  void finish() override {}
};

void decode_tile(const Packed& packed, std::int64_t tile, TileValues& values);

}  // namespace thinmm::format
