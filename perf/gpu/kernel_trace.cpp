#include "perf/gpu/kernel_trace.hpp"

#include "support/input_error.hpp"

#if THINMM_WITH_CUPTI

#include <cupti_activity.h>
#include <cxxabi.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "harness/server/device/cuda_check.hpp"

namespace thinmm::perf {
namespace {

// Loaded on demand, so that a machine without CUPTI runs everything else.
void* cupti_symbol(const char* name) {
  static const std::string kFile = fmt::format("libcupti.so.{}", CUDART_VERSION / 1000);
  static void* const kLibrary = dlopen(kFile.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = kLibrary == nullptr ? nullptr : dlsym(kLibrary, name);
  if (address != nullptr) return address;
  throw support::InputError(fmt::format(
      "--profile needs {}: add its folder, such as the toolkit's extras/CUPTI/lib64, to LD_LIBRARY_PATH", kFile));
}

#define THINMM_CUPTI(function) reinterpret_cast<decltype(&(function))>(cupti_symbol(#function))

void require(CUptiResult result, const char* doing) {
  if (result == CUPTI_SUCCESS) return;
  throw support::InputError(fmt::format("--profile: CUPTI refused to {} (error {}); is another profiler attached?",
                                        doing, static_cast<int>(result)));
}

using Kernels = std::map<std::string, KernelTime>;

// CUPTI's callbacks take no context, and may come from a thread of its own.
struct Records {
  std::mutex mutex;
  Kernels kernels;
};

Records& records() {
  static Records shared;
  return shared;
}

void give_buffer(std::uint8_t** buffer, std::size_t* bytes, std::size_t* max_records) {
  *bytes = std::size_t{1} << 20U;
  *buffer = new std::uint8_t[*bytes]();
  *max_records = 0;
}

void take_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer, std::size_t /*bytes*/,
                 std::size_t used_bytes) {
  const std::unique_ptr<std::uint8_t[]> owner(buffer);
  const std::scoped_lock lock(records().mutex);
  CUpti_Activity* record = nullptr;
  while (THINMM_CUPTI(cuptiActivityGetNextRecord)(buffer, used_bytes, &record) == CUPTI_SUCCESS) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    // Later versions of the record begin with this one.
    const auto* kernel = reinterpret_cast<const CUpti_ActivityKernel9*>(record);
    if (kernel->graphId == 0) continue;
    KernelTime& total = records().kernels[kernel->name == nullptr ? "(unnamed)" : kernel->name];
    total.time_us += static_cast<double>(kernel->end - kernel->start) / 1000;
    ++total.calls;
  }
}

Kernels collect(const std::function<void()>& replay) {
  replay();
  harness::cuda_check(cudaDeviceSynchronize(), "running a profiled replay");
  require(THINMM_CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), "hand over its records");
  const std::scoped_lock lock(records().mutex);
  return std::exchange(records().kernels, {});
}

std::string demangled(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  return text ? text.get() : name;
}

}  // namespace

std::vector<KernelTime> trace_kernels(const std::function<void()>& replay) {
  constexpr int kReplays = 5;
  require(THINMM_CUPTI(cuptiActivityRegisterCallbacks)(give_buffer, take_buffer), "take callbacks");
  require(THINMM_CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL), "trace kernels");
  collect(replay);  // the first traced launch instruments the graph
  Kernels last;
  std::map<std::string, std::vector<double>> times;
  for (int i = 0; i < kReplays; ++i) {
    last = collect(replay);
    for (const auto& [name, kernel] : last) times[name].push_back(kernel.time_us);
  }
  require(THINMM_CUPTI(cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL), "stop tracing");

  std::vector<KernelTime> kernels;
  double total_us = 0;
  for (const auto& [name, kernel] : last) {
    kernels.push_back({.name = demangled(name), .time_us = median(times[name]), .calls = kernel.calls});
    total_us += kernels.back().time_us;
  }
  for (KernelTime& kernel : kernels) kernel.share = total_us > 0 ? kernel.time_us / total_us : 0;
  std::sort(kernels.begin(), kernels.end(), [](const auto& a, const auto& b) { return a.time_us > b.time_us; });
  return kernels;
}

}  // namespace thinmm::perf

#else

std::vector<thinmm::perf::KernelTime> thinmm::perf::trace_kernels(const std::function<void()>& /*replay*/) {
  throw support::InputError("--profile needs CUPTI, whose headers were missing when thinmm was built");
}

#endif
