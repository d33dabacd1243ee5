#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "harness/server/device/backends.hpp"
#include "harness/server/device/turn.hpp"

namespace thinmm::harness {
namespace {

// Wide enough that a stray row of any usual pitch lands in it.
constexpr std::size_t kFenceBytes = std::size_t{2} << 20U;

class HostGraph final : public Graph {
 public:
  explicit HostGraph(std::function<void()> enqueue) : enqueue_(std::move(enqueue)) {}

  void launch(Stream& /*stream*/) override { enqueue_(); }

 private:
  std::function<void()> enqueue_;
};

class HostDevice final : public Device {
 public:
  HostDevice() : Device("host", 0) {}

  Memory allocate(std::size_t bytes) override {
    const auto fenced = std::make_shared<Memory>(allocate_fenced(bytes));
    return {std::shared_ptr<std::byte>(fenced, fenced->data()), bytes};
  }

  Memory allocate_fenced(std::size_t bytes) override {
    const std::size_t size = round_up(bytes, static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
    const std::size_t reserved = size + (2 * kFenceBytes);
    void* const base = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) throw std::bad_alloc();
    std::shared_ptr<std::byte> data(static_cast<std::byte*>(base) + kFenceBytes,
                                    [base, reserved](std::byte*) { munmap(base, reserved); });
    if (mprotect(data.get(), size, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
    return {std::move(data), size};
  }

  std::unique_ptr<Graph> capture(Stream& /*stream*/, std::function<void()> enqueue) override {
    return std::make_unique<HostGraph>(std::move(enqueue));
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream& /*stream*/) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  void spread_rows(void* to, std::size_t pitch, const void* from, std::size_t row_bytes, std::size_t rows,
                   Stream& stream) override {
    for (std::size_t i = 0; i < rows; ++i)
      copy(static_cast<std::byte*>(to) + (i * pitch), static_cast<const std::byte*>(from) + (i * row_bytes), row_bytes,
           stream);
  }

  void fill(void* to, std::uint16_t pattern, std::size_t bytes, Stream& /*stream*/) override {
    std::fill_n(static_cast<std::uint16_t*>(to), bytes / 2, pattern);
  }

  void find_other(const void* words, std::uint16_t pattern, std::size_t bytes, std::uint64_t* first,
                  Stream& /*stream*/) override {
    const auto* const begin = static_cast<const std::uint16_t*>(words);
    const auto* const end = begin + (bytes / 2);
    const auto* const other = std::find_if(begin, end, [pattern](std::uint16_t word) { return word != pattern; });
    if (other != end) *first = std::min(*first, static_cast<std::uint64_t>(other - begin));
  }

  void checksum(const void* words, std::size_t bytes, std::uint64_t* sum, Stream& /*stream*/) override {
    std::uint64_t total = 0;
    for (std::size_t i = 0; i < bytes / 2; ++i) total += checksum_term(static_cast<const std::uint16_t*>(words)[i], i);
    *sum += total;
  }

  void run_turn(const Turn& turn, Stream& /*stream*/) override {
    const Turn local = turn;  // which no store can alias, so that its fields stay in registers
    bool wrong = false;
    for (std::int64_t row = 0; row < local.m; ++row) wrong |= turn_row(local, row, 0, 1);
    if (!wrong) return;
    turn.log->first_wrong = std::min(turn.log->first_wrong, turn.run);
    turn.log->last_wrong = turn.run;
    ++turn.log->wrong_runs;
  }
};

}  // namespace

std::unique_ptr<Device> open_device(DeviceKind kind) {
  if (kind == DeviceKind::kHost) return std::make_unique<HostDevice>();
#if THINMM_WITH_CUDA
  return open_cuda_device();
#else
  throw DeviceError("this build has no CUDA support");
#endif
}

}  // namespace thinmm::harness
