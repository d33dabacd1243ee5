#include "perf/gpu/card_monitor.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <utility>

#include "harness/server/device/cuda_check.hpp"

namespace thinmm::perf {
namespace {

// From NVML's documented interface; a toolkit may lack nvml.h.
constexpr int kSmClock = 1;
constexpr int kMemoryClock = 2;
constexpr unsigned long long kPowerCap = 0x04;

struct ProcessInfo {
  unsigned pid;
  unsigned long long used_memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};

// Idling and clocks that an administrator has set are reasons too, but steady ones.
constexpr std::array<std::pair<unsigned long long, const char*>, 5> kThrottleReasons{{{kPowerCap, "power cap"},
                                                                                      {0x08, "hardware slowdown"},
                                                                                      {0x20, "software thermal limit"},
                                                                                      {0x40, "hardware thermal limit"},
                                                                                      {0x80, "power brake"}}};

}  // namespace

template <typename... Arguments>
bool CardMonitor::call(const char* function, Arguments... arguments) const {
  void* address = library_ == nullptr ? nullptr : dlsym(library_, function);
  return address != nullptr && reinterpret_cast<int (*)(Arguments...)>(address)(arguments...) == 0;
}

// NVML stays loaded until the process ends.
CardMonitor::CardMonitor() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)) {
  int device = 0;
  std::array<char, 32> bus{};
  harness::cuda_check(cudaGetDevice(&device), "asking for the current device");
  harness::cuda_check(cudaDeviceGetPCIBusId(bus.data(), bus.size(), device), "asking for the card's bus address");
  // NVML numbers the cards differently from CUDA.
  if (!call("nvmlInit_v2") || !call("nvmlDeviceGetHandleByPciBusId_v2", bus.data(), &card_)) library_ = nullptr;
}

std::string CardMonitor::driver_version() const {
  std::array<char, 96> version{};
  call("nvmlSystemGetDriverVersion", version.data(), static_cast<unsigned>(version.size()));
  return version.data();
}

bool CardMonitor::throttled() {
  unsigned mhz = 0;
  if (call("nvmlDeviceGetClockInfo", card_, kSmClock, &mhz)) {
    activity_.min_sm_mhz = activity_.min_sm_mhz == 0 ? mhz : std::min<std::int64_t>(activity_.min_sm_mhz, mhz);
    activity_.max_sm_mhz = std::max<std::int64_t>(activity_.max_sm_mhz, mhz);
  }
  unsigned long long reasons = 0;
  activity_.watched = call("nvmlDeviceGetCurrentClocksEventReasons", card_, &reasons) ||
                      call("nvmlDeviceGetCurrentClocksThrottleReasons", card_, &reasons);
  bool throttled = false;
  std::vector<std::string>& seen = activity_.throttle_reasons;
  for (const auto& [bit, name] : kThrottleReasons) {
    if ((reasons & bit) == 0) continue;
    // A card may report its power cap while it still runs at full speed.
    if (bit != kPowerCap || mhz == 0 || mhz < activity_.max_sm_mhz) throttled = true;
    if (std::find(seen.begin(), seen.end(), name) == seen.end()) seen.emplace_back(name);
  }
  return throttled;
}

CardActivity CardMonitor::activity() {
  unsigned mhz = 0;
  if (call("nvmlDeviceGetClockInfo", card_, kMemoryClock, &mhz)) activity_.memory_mhz = mhz;
  // Counted, not matched by id: in a container NVML gives the ids of another namespace.
  std::array<ProcessInfo, 256> processes{};
  auto count = static_cast<unsigned>(processes.size());
  if (call("nvmlDeviceGetComputeRunningProcesses_v3", card_, &count, processes.data())) {
    activity_.other_processes = std::max(activity_.other_processes, std::int64_t{count} - 1);
  }
  return activity_;
}

}  // namespace thinmm::perf
