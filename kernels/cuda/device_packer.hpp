#pragma once

#include <cuda_runtime_api.h>

#include "format/packer.hpp"

namespace thinmm::gpu {

class DevicePacker final : public format::Packer {
 public:
  explicit DevicePacker(cudaStream_t stream) : stream_(stream) {}

  format::Census survey(const format::Matrix& matrix, std::uint32_t* scales, format::Census* tally) override;
  bool pack(const format::Matrix& matrix, const std::uint32_t* scales, const format::Packed& into,
            std::int64_t spill_groups, format::Census* tally) override;
  void unpack(const format::Packed& packed, std::int64_t rows, std::int64_t k, std::uint16_t* out,
              std::int64_t ld) override;
  void split(const format::Matrix& matrix, std::uint16_t* out, std::int64_t ld) override;
  void copy(const format::RowCopy& rows) override;
  void zero(void* memory, std::size_t bytes) override;
  void upload(void* to, const void* from, std::size_t bytes) override;
  void finish() override;

 private:
  format::Census read(const format::Census* tally);

  cudaStream_t stream_;
};

}  // namespace thinmm::gpu
