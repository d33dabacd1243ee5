#pragma once

#include <cuda_runtime_api.h>

#include "format/packer.hpp"

namespace thinmm::format {

class DevicePacker final : public Packer {
 public:
  explicit DevicePacker(cudaStream_t stream) : stream_(stream) {}

  Census survey(const Matrix& matrix, std::uint32_t* scales, Census* tally) override;
  void pack(const Matrix& matrix, const std::uint32_t* scales, const Layout& layout, void* into,
            Census* tally) override;
  void unpack(const Packed& packed, std::int64_t rows, std::int64_t k, std::uint16_t* out, std::int64_t ld) override;
  void split(const Matrix& matrix, std::uint16_t* out, std::int64_t ld) override;
  void copy(const RowCopy& rows) override;
  void finish() override;

 private:
  void zero(void* memory, std::size_t bytes);

  cudaStream_t stream_;
};

}  // namespace thinmm::format
