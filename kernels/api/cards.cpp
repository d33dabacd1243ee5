#include "api/cards.hpp"

#include <map>
#include <mutex>

#include "api/environment.hpp"
#include "cuda/context.hpp"
#include "cuda/general.hpp"
#include "cuda/runtime.hpp"
#include "plan/error.hpp"
#include "sm90/launcher.hpp"

namespace thinmm::api {
namespace {

Card describe(int device) {
  const gpu::WholeCardScope scope(device);
  cudaDeviceProp properties{};
  gpu::check(cudaGetDeviceProperties(&properties, device), "reading the device's properties");
  if (properties.major < 8) {
    unsupported(properties.name, " has compute capability ", properties.major, ".", properties.minor,
                "; BF16 tensor cores need 8.0 or later.");
  }
  int memory_khz = 0;
  gpu::check(cudaDeviceGetAttribute(&memory_khz, cudaDevAttrMemoryClockRate, device), "reading the memory's clock");
  const double transfers_per_ns = 2e-6 * memory_khz;
  Card card{.name = properties.name,
            .hopper = properties.major == 9 && properties.minor == 0,
            .cublaslt = may_use_cublaslt(),
            .sms = properties.multiProcessorCount,
            .shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin),
            .dram_bytes_per_ns = transfers_per_ns * properties.memoryBusWidth / 8};
  gpu::load_general_kernels();
  if (card.hopper) sm90::load_kernels(card);
  return card;
}

}  // namespace

const Card& card_of(int device) {
  static std::mutex mutex;
  static std::map<int, Card> cards;
  const std::scoped_lock lock(mutex);
  const auto known = cards.find(device);
  return known != cards.end() ? known->second : cards.emplace(device, describe(device)).first->second;
}

// How a green context's SMs lie in the GPCs is not known, so only pairs are sure to launch. cuBLASLt's algorithms were
// chosen for the whole card, and on Hopper they use larger clusters too.
Card part_of(const Card& whole, int sms) {
  Card part = whole;
  part.is_part = true;
  part.sms = sms;
  part.cublaslt = whole.cublaslt && !whole.hopper;
  part.cluster_sms = {};
  for (int split = 1; split <= kSplitThatFitsAnywhere; ++split) part.cluster_sms[split] = sms / split * split;
  return part;
}

}  // namespace thinmm::api
