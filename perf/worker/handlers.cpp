#include "perf/worker/handlers.hpp"

#include <nlohmann/json.hpp>

#include "perf/result/json.hpp"
#include "perf/worker/device_sampler.hpp"

namespace thinmm::perf {
namespace {

using harness::Context;
using nlohmann::json;

// Never destroyed: at exit the device and the candidates are gone before it.
std::unique_ptr<Sampler>& sampler() {
  static auto* const kSampler = new std::unique_ptr<Sampler>();
  return *kSampler;
}

}  // namespace

json handle_open(Context& context, const json& arguments) {
  sampler().reset();
  sampler() = make_device_sampler(context, arguments.get<Setup>());
  return sampler()->environment();
}

json handle_measure(Context& /*context*/, const json& arguments) {
  return sampler()->measure(arguments.get<BatchRequest>());
}

json handle_profile(Context& /*context*/, const json& arguments) {
  return sampler()->profile(arguments.get<BatchRequest>().points);
}

json handle_close(Context& /*context*/, const json& /*arguments*/) {
  sampler().reset();
  return nullptr;
}

}  // namespace thinmm::perf
