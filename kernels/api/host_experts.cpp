// A layer of experts made with THINMM_HOST.
#include "api/experts_plan.hpp"
#include "format/host_packer.hpp"
#include "host/experts.hpp"

namespace thinmm {
namespace {

class HostExperts final : public thinmm_experts {
 public:
  HostExperts(const thinmm_experts_weights& given, const thinmm_allocator& allocator)
      : weights_(given, allocator, {packer_, nullptr}), activation_(static_cast<thinmm_activation>(given.activation)) {}

  [[nodiscard]] const ExpertWeights& weights() const override { return weights_; }
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t /*m*/, std::int64_t /*top_k*/) const override { return 0; }
  [[nodiscard]] const char* route(std::int64_t /*m*/, std::int64_t /*top_k*/) const override { return "host"; }

  void run(const thinmm_experts_call& call, void* /*stream*/) const override {
    host::run_experts(weights_, activation_, call);
  }
  void unpack(std::uint32_t expert, format::ExpertMatrix matrix, void* out, std::int64_t ld,
              void* /*stream*/) const override {
    weights_.unpack(expert, matrix, out, ld, packer_);
  }
  void update(std::uint32_t expert, format::ExpertMatrix matrix, const void* data, std::int64_t ld,
              void* /*stream*/) override {
    weights_.update(expert, matrix, data, ld, {packer_, nullptr});
  }

 private:
  mutable format::HostPacker packer_;  // has no state
  ExpertWeights weights_;
  thinmm_activation activation_;
};

}  // namespace

std::unique_ptr<thinmm_experts> make_host_experts(const thinmm_experts_weights& weights,
                                                  const thinmm_allocator* allocator) {
  return std::make_unique<HostExperts>(weights, allocator != nullptr ? *allocator : kHeap);
}

}  // namespace thinmm
