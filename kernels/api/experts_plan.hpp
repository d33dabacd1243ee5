// What the C interface needs of a layer of experts, on the host or on a GPU. Arguments arrive validated.
#pragma once

#include <memory>

#include "plan/expert_weights.hpp"

struct thinmm_experts {
  thinmm_experts() = default;
  thinmm_experts(const thinmm_experts&) = delete;
  thinmm_experts& operator=(const thinmm_experts&) = delete;
  virtual ~thinmm_experts() = default;

  [[nodiscard]] virtual const thinmm::ExpertWeights& weights() const = 0;
  [[nodiscard]] virtual std::size_t workspace_bytes(std::int64_t m, std::int64_t top_k) const = 0;
  [[nodiscard]] virtual const char* route(std::int64_t m, std::int64_t top_k) const = 0;

  virtual void run(const thinmm_experts_call& call, void* stream) const = 0;
  virtual void unpack(std::uint32_t expert, thinmm::format::ExpertMatrix matrix, void* out, std::int64_t ld,
                      void* stream) const = 0;
  virtual void update(std::uint32_t expert, thinmm::format::ExpertMatrix matrix, const void* data, std::int64_t ld,
                      void* stream) = 0;
};

namespace thinmm {

// A null allocator means the library's own.
std::unique_ptr<thinmm_experts> make_host_experts(const thinmm_experts_weights& weights,
                                                  const thinmm_allocator* allocator);
std::unique_ptr<thinmm_experts> make_device_experts(const thinmm_experts_weights& weights,
                                                    const thinmm_allocator* allocator, void* stream);

}  // namespace thinmm
