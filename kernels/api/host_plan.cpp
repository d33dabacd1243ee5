// A plan made with THINMM_HOST.
#include "api/plan.hpp"
#include "format/host_packer.hpp"
#include "host/product.hpp"

namespace thinmm {
namespace {

class HostPlan final : public thinmm_plan {
 public:
  HostPlan(const thinmm_weights& weights, const thinmm_allocator& allocator)
      : weights_(matrix_of(weights), {.compact = (weights.flags & THINMM_COMPACT) != 0}, allocator, {packer_, nullptr}),
        f32_output_(has_f32_output(weights)) {}

  [[nodiscard]] const Weights& weights() const override { return weights_; }
  [[nodiscard]] bool f32_output() const override { return f32_output_; }
  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  void project(const thinmm_call& call, void* /*stream*/) const override {
    host::project({weights_.packed(), weights_.plain(), weights_.whole().terms()}, call, f32_output_);
  }
  void unpack(void* out, std::int64_t ld, void* /*stream*/) const override { weights_.unpack(out, ld, packer_); }
  void update(const void* data, std::int64_t ld, void* /*stream*/) override {
    weights_.update(data, ld, {packer_, nullptr});
  }

  [[nodiscard]] const std::vector<std::string>& routes() const override { return routes_; }
  void force_route(const char* name) override {
    if (name != nullptr && name != routes_.front()) refuse("A host plan has no route \"", name, "\", only \"host\".");
  }
  void search(Search /*what*/, std::int64_t /*m*/, std::int64_t /*rows*/) override { nothing_to_search(); }
  void search_variants(const char* /*name*/, std::size_t /*group*/) override { nothing_to_search(); }
  [[nodiscard]] Explanation explain(const thinmm_call& /*call*/) const override {
    return {routes_.front(), "the plan was made with THINMM_HOST"};
  }

 private:
  static void nothing_to_search() { unsupported("A host plan has one route, so there is nothing to search."); }

  mutable format::HostPacker packer_;  // has no state
  Weights weights_;
  bool f32_output_;
  std::vector<std::string> routes_{"host"};
};

}  // namespace

std::unique_ptr<thinmm_plan> make_host_plan(const thinmm_weights& weights, const thinmm_allocator* allocator) {
  return std::make_unique<HostPlan>(weights, allocator != nullptr ? *allocator : kHeap);
}

}  // namespace thinmm
