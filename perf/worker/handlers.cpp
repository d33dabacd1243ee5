// The requests behind perf/stage/worker_sampler.cpp.
#include <nlohmann/json.hpp>

#include "perf/stage/json.hpp"
#include "perf/worker/device_sampler.hpp"
#include "perf/worker/weight_copies.hpp"

namespace thinmm::perf {

void renew_deadline() { conformance::report_progress(nullptr); }

namespace {

using conformance::Context;
using nlohmann::json;

// Never destroyed: at exit the device and the candidates are gone before it.
std::unique_ptr<Sampler>& sampler() {
  static auto* const kSampler = new std::unique_ptr<Sampler>();
  return *kSampler;
}

json open(Context& context, const json& arguments) {
  sampler().reset();
  sampler() = make_device_sampler(context, arguments.get<Setup>());
  return sampler()->environment();
}

json measure(Context& /*context*/, const json& arguments) { return sampler()->measure(arguments.get<BatchRequest>()); }

json profile(Context& /*context*/, const json& arguments) {
  return sampler()->profile(arguments.get<BatchRequest>().points);
}

const conformance::HandlerRegistration kOpen("perf.open", open);
const conformance::HandlerRegistration kMeasure("perf.measure", measure);
const conformance::HandlerRegistration kProfile("perf.profile", profile);

}  // namespace
}  // namespace thinmm::perf
