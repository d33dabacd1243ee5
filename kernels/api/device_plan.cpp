// A plan on a GPU: the weights, the dispatcher's choices so far, and the way to each kind of route.
#include <algorithm>
#include <mutex>

#include "api/cards.hpp"
#include "api/choices.hpp"
#include "api/plan.hpp"
#include "api/user_table.hpp"
#include "cublaslt/routes.hpp"
#include "cublaslt/search.hpp"
#include "cuda/device_packer.hpp"
#include "cuda/general.hpp"
#include "cuda/runtime.hpp"
#include "dispatch/route_name.hpp"
#include "sm90/launcher.hpp"
#include "sm90/parts/tensor_map.hpp"

namespace thinmm {
namespace {

using dispatch::Choice;

Problem problem_of(const thinmm_call& call) { return {call.m, call.first_row, call.rows}; }

Weights make_weights(const thinmm_weights& given, const Card& card, const thinmm_allocator& allocator,
                     cudaStream_t stream) {
  Weights::Options options{.compact = (given.flags & THINMM_COMPACT) != 0};
  if (!card.hopper) options.never_pack_because = "only Hopper GPUs have kernels for the packed format";
  if (std::max(given.n, given.k) > kMaxKernelExtent) options.never_pack_because = "n or k is above 2^21";
  gpu::DevicePacker packer(stream);
  return {matrix_of(given), options, allocator, {packer, stream}};
}

dispatch::Dispatcher make_dispatcher(const Weights& weights, const Card& card, std::uint32_t flags) {
  const format::Matrix& whole = weights.whole();
  const Operands operands{.n = whole.n,
                          .k = whole.k,
                          .type = whole.type,
                          .packed = weights.packed().tiles != nullptr,
                          .aligned_plain = weights.plain().data != nullptr && sm90::is_mappable(weights.plain()),
                          .whole = whole.data != nullptr,
                          .batch_invariant = (flags & THINMM_BATCH_INVARIANT) != 0};
  const auto user_table = api::user_table(card);
  std::vector<const dispatch::Table*> tables;
  if (user_table) tables.push_back(user_table.get());
  for (const dispatch::Table& table : dispatch::built_in_tables()) tables.push_back(&table);
  return {card, operands, tables};
}

class DevicePlan final : public thinmm_plan {
 public:
  DevicePlan(const thinmm_weights& given, int device, const thinmm_allocator& allocator, cudaStream_t stream)
      : device_(device),
        allocator_(allocator),
        f32_output_(has_f32_output(given)),
        weights_(make_weights(given, api::card_of(device), allocator, stream)),
        choices_(make_dispatcher(weights_, api::card_of(device), given.flags)) {
    const std::vector<Route> routes = dispatcher().cublaslt_routes();
    if (routes.empty()) return;
    // cuBLASLt's kernels for the whole card may not launch on a part of it.
    auto* const whole_card_stream = gpu::green_sms_of(stream) ? cudaStreamPerThread : stream;
    const gpu::WholeCardScope scope(device);
    cublaslt_.emplace(cublaslt::Terms{cublaslt::handle_of(device), weights_.plain(), operands().terms(), f32_output_,
                                      card().hopper ? cublaslt::kHopperWorkspaceBytes : cublaslt::kWorkspaceBytes});
    cublaslt_->load(routes, allocator, whole_card_stream);
  }

  [[nodiscard]] const Weights& weights() const override { return weights_; }
  [[nodiscard]] bool f32_output() const override { return f32_output_; }
  [[nodiscard]] std::size_t workspace_bytes() const override {
    return std::max(least_workspace_bytes(), cublaslt_ ? cublaslt_->terms().workspace_bytes : 0);
  }
  [[nodiscard]] std::size_t least_workspace_bytes() const override {
    return std::max(cublaslt::kWorkspaceBytes, sm90::workspace_bytes(operands().k));
  }

  void project(const thinmm_call& call, void* stream) const override {
    gpu::require_current(device_);
    const auto choices = choices_.choices_for(problem_of(call), static_cast<cudaStream_t>(stream));
    for (const Choice& choice : choices->in_order) {
      if (run(choice, choices->dispatcher->card(), call, static_cast<cudaStream_t>(stream))) return;
    }
    declined(choices->in_order.back());
  }

  void unpack(void* out, std::int64_t ld, void* stream) const override {
    gpu::require_current(device_);
    gpu::require_device_memory(out, device_, "out");
    gpu::DevicePacker packer(static_cast<cudaStream_t>(stream));
    weights_.unpack(out, ld, packer);
  }

  void update(const void* data, std::int64_t ld, void* stream) override {
    gpu::require_current(device_);
    gpu::require_no_capture(static_cast<cudaStream_t>(stream), "thinmm_update");
    gpu::require_device_memory(data, device_, "data");
    gpu::DevicePacker packer(static_cast<cudaStream_t>(stream));
    weights_.update(data, ld, {packer, stream});
  }

  [[nodiscard]] const std::vector<std::string>& routes() const override {
    const std::scoped_lock lock(mutex_);
    if (!route_names_) list_routes(dispatcher().compiled_routes());
    return *route_names_;
  }

  void force_route(const char* name) override {
    if (name == nullptr) return choices_.force(std::nullopt);
    gpu::require_current(device_);
    const Route route = dispatch::parse_route(name);
    if (!kind_of(route).is_compiled(route)) refuse("No kernel is compiled for the route \"", name, "\".");
    if (!dispatcher().permits(route))
      unsupported("The route ", name, " does not suit this plan's format, flags or card.");
    if (route.kernel() == Kernel::kCublasLt) cublaslt_->load({route}, allocator_, cudaStreamPerThread);
    choices_.force(route);
  }

  void search(Search what, std::int64_t m, std::int64_t rows) override {
    gpu::require_current(device_);
    std::vector<Route> found;
    if (what == Search::kKernels) {
      for (const auto& ranked : dispatcher().rank({.m = m, .rows = rows})) found.push_back(ranked.route);
    } else if (cublaslt_) {
      found = cublaslt::search(cublaslt_->terms(), m, rows, card().sms);
    }
    list_routes(found);
  }

  void search_variants(const char* name, std::size_t group) override {
    list_routes(dispatch::variants_of(dispatch::parse_route(name), group));
  }

  [[nodiscard]] Explanation explain(const thinmm_call& call) const override {
    const auto choices = choices_.choices_for(problem_of(call), nullptr);
    const std::vector<Choice>& list = choices->in_order;
    const auto taken = std::ranges::find_if(
        list, [&](const Choice& choice) { return takes(choice.route, choices->dispatcher->card(), call); });
    if (taken == list.end()) declined(list.back());
    return {dispatch::name_of(taken->route),
            taken == list.begin() ? taken->reason : "cuBLASLt declines this call; " + taken->reason};
  }

 private:
  [[nodiscard]] const dispatch::Dispatcher& dispatcher() const { return choices_.whole_card(); }
  [[nodiscard]] const Card& card() const { return dispatcher().card(); }
  [[nodiscard]] const Operands& operands() const { return dispatcher().operands(); }

  [[noreturn]] static void declined(const Choice& choice) {
    unsupported("The route ", dispatch::name_of(choice.route), " does not take a call of this size or alignment.");
  }

  [[nodiscard]] bool takes(const Route& route, const Card& card, const thinmm_call& call) const {
    if (route.kernel() == Kernel::kCublasLt) return cublaslt_ && cublaslt_->accepts(route, call);
    return estimate(route, {card, operands(), problem_of(call)}).has_value();
  }

  bool run(const Choice& choice, const Card& card, const thinmm_call& call, cudaStream_t stream) const {
    const Route& route = choice.route;
    if (route.is_hopper_kernel()) {
      return sm90::Launcher{card, operands(), weights_, f32_output_}.project(route, choice.tail, call, stream);
    }
    if (route.kernel() == Kernel::kCublasLt) return cublaslt_ && cublaslt_->project(route, call, stream);
    gpu::project_general(weights_.whole(), call, f32_output_, stream);
    return true;
  }

  void list_routes(const std::vector<Route>& routes) const {
    route_names_.emplace();
    for (const Route& route : routes) {
      if (dispatcher().permits(route)) route_names_->push_back(dispatch::name_of(route));
    }
  }

  int device_;
  thinmm_allocator allocator_;
  bool f32_output_;
  Weights weights_;
  api::ChoiceCache choices_;
  std::optional<cublaslt::Routes> cublaslt_;  // in every plan that permits a cuBLASLt route

  mutable std::mutex mutex_;
  mutable std::optional<std::vector<std::string>> route_names_;
};

}  // namespace

std::unique_ptr<thinmm_plan> make_device_plan(const thinmm_weights& weights, const thinmm_allocator* allocator,
                                              void* stream) {
  const int device = gpu::current_device();
  gpu::require_no_capture(static_cast<cudaStream_t>(stream), "thinmm_prepare");
  gpu::require_device_memory(weights.data, device, "data");
  return std::make_unique<DevicePlan>(weights, device, allocator != nullptr ? *allocator : gpu::default_allocator(),
                                      static_cast<cudaStream_t>(stream));
}

}  // namespace thinmm
