// A layer of experts on a Hopper GPU.
#include "api/cards.hpp"
#include "api/experts_plan.hpp"
#include "cuda/device_packer.hpp"
#include "cuda/runtime.hpp"
#include "sm90/experts/launch.hpp"

namespace thinmm {
namespace {

class DeviceExperts final : public thinmm_experts {
 public:
  DeviceExperts(const thinmm_experts_weights& given, int device, const thinmm_allocator& allocator, Site site)
      : device_(device),
        sms_(api::card_of(device).sms),
        activation_(static_cast<thinmm_activation>(given.activation)),
        batch_invariant_((given.flags & THINMM_BATCH_INVARIANT) != 0),
        weights_(given, allocator, site) {
    sm90::experts::load_kernels(activation_);
  }

  [[nodiscard]] const ExpertWeights& weights() const override { return weights_; }
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t m, std::int64_t top_k) const override {
    return schedule(m, top_k).scratch.bytes;
  }
  [[nodiscard]] const char* route(std::int64_t m, std::int64_t top_k) const override {
    return schedule(m, top_k).name();
  }

  void run(const thinmm_experts_call& call, void* stream) const override {
    gpu::require_current(device_);
    sm90::experts::launch(weights_.layer(), activation_, schedule(call.m, call.top_k), call, sms_,
                          static_cast<cudaStream_t>(stream));
  }

  void unpack(std::uint32_t expert, format::ExpertMatrix matrix, void* out, std::int64_t ld,
              void* stream) const override {
    gpu::require_current(device_);
    gpu::require_device_memory(out, device_, "out");
    gpu::DevicePacker packer(static_cast<cudaStream_t>(stream));
    weights_.unpack(expert, matrix, out, ld, packer);
  }

  void update(std::uint32_t expert, format::ExpertMatrix matrix, const void* data, std::int64_t ld,
              void* stream) override {
    gpu::require_current(device_);
    gpu::require_no_capture(static_cast<cudaStream_t>(stream), "thinmm_experts_update");
    gpu::require_device_memory(data, device_, "data");
    gpu::DevicePacker packer(static_cast<cudaStream_t>(stream));
    weights_.update(expert, matrix, data, ld, {packer, stream});
  }

 private:
  [[nodiscard]] sm90::experts::Schedule schedule(std::int64_t m, std::int64_t top_k) const {
    return sm90::experts::Schedule::of(weights_.layer(), m, top_k, batch_invariant_);
  }

  int device_;
  int sms_;
  thinmm_activation activation_;
  bool batch_invariant_;
  ExpertWeights weights_;
};

}  // namespace

std::unique_ptr<thinmm_experts> make_device_experts(const thinmm_experts_weights& weights,
                                                    const thinmm_allocator* allocator, void* stream) {
  const int device = gpu::current_device();
  gpu::require_no_capture(static_cast<cudaStream_t>(stream), "thinmm_experts_prepare");
  if (const Card& card = api::card_of(device); !card.hopper) {
    unsupported("The experts' kernels need a Hopper GPU, not ", card.name, ".");
  }
  if (weights.gate_up != nullptr) gpu::require_device_memory(weights.gate_up, device, "gate_up");
  if (weights.down != nullptr) gpu::require_device_memory(weights.down, device, "down");
  gpu::DevicePacker packer(static_cast<cudaStream_t>(stream));
  return std::make_unique<DeviceExperts>(weights, device, allocator != nullptr ? *allocator : gpu::default_allocator(),
                                         Site{packer, stream});
}

}  // namespace thinmm
