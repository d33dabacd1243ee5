#include "perf/worker/instruments.hpp"
#include "support/stopwatch.hpp"

namespace thinmm::perf {
namespace {

class HostInstruments final : public Instruments {
 public:
  void write_x(const WatchedCall& call, std::uint64_t x_seed) override { write_x_on_host(call, x_seed); }
  void verify(const WatchedCall& call, std::uint64_t x_seed) override { verify_on_host(call, x_seed); }

  double time_us(const std::function<void()>& work, const std::function<void()>& then) override {
    const support::Stopwatch watch;
    work();
    const double seconds = watch.seconds();
    if (then) then();
    return 1e6 * seconds;
  }
};

}  // namespace

double host_time_us(const std::function<void()>& call) {
  return median_of(63, [&] { return HostInstruments().time_us(call, {}); });
}

std::unique_ptr<Instruments> make_host_instruments() { return std::make_unique<HostInstruments>(); }

}  // namespace thinmm::perf
