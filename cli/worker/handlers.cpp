// Every request that a worker answers.
#include "harness/server/handlers.hpp"

#include <array>

#include "cli/worker/entries.hpp"
#include "harness/server/python/python_candidate.hpp"
#include "perf/tune/handlers.hpp"
#include "perf/worker/handlers.hpp"

namespace thinmm {
namespace {

constexpr auto kHandlers = std::to_array<harness::NamedHandler>({
    {"device", harness::handle_device},
    {"traits", harness::handle_traits},
    {"sha256", harness::handle_sha256},
    {"case", harness::handle_case},
    {"routes", harness::handle_routes},
    {"bad-arguments", harness::handle_bad_arguments},
    {"bad-argument", harness::handle_bad_argument},
    {"weight-facts", harness::handle_weight_facts},
    {"explain-routes", harness::handle_explain_routes},
    {"perf.open", perf::handle_open},
    {"perf.measure", perf::handle_measure},
    {"perf.profile", perf::handle_profile},
    {"perf.close", perf::handle_close},
#if THINMM_WITH_CUDA
    {"tune.card", perf::handle_tune_card},
    {"tune.search", perf::handle_tune_search},
    {"tune.launches", perf::handle_tune_launches},
    {"tune.time", perf::handle_tune_time},
#endif
});

}  // namespace
}  // namespace thinmm

int thinmm_worker_main() { return thinmm::harness::serve(thinmm::kHandlers, {}); }

int thinmm_worker_python_main(const thinmm::harness::PythonHooks* hooks) {
  return thinmm::harness::serve(thinmm::kHandlers, [hooks](const std::string& path, thinmm::harness::Context& context) {
    return thinmm::harness::load_python(*hooks, path, context);
  });
}
