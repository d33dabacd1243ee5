#include <chrono>

#include "perf/worker/instruments.hpp"

namespace thinmm::perf {
namespace {

class HostInstruments final : public Instruments {
 public:
  void write_x(const WatchedCall& call, std::uint64_t x_seed) override { write_x_on_host(call, x_seed); }
  void verify(const WatchedCall& call, std::uint64_t x_seed) override { verify_on_host(call, x_seed); }

  double time_us(const std::function<void()>& work, const std::function<void()>& then) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    const auto end = std::chrono::steady_clock::now();
    if (then) then();
    return std::chrono::duration<double, std::micro>(end - start).count();
  }
};

}  // namespace

double host_time_us(const std::function<void()>& call) {
  return median_of(63, [&] { return HostInstruments().time_us(call, {}); });
}

std::unique_ptr<Instruments> make_host_instruments() { return std::make_unique<HostInstruments>(); }

}  // namespace thinmm::perf
