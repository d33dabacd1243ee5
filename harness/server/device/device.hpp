// The GPU, or the host standing in for one, so that all code above this interface runs on both.
// Only the worker process opens a device. Every failure is a DeviceError that names the operation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "harness/protocol/device_kind.hpp"
#include "thinmm/thinmm.h"

namespace thinmm::harness {

struct Turn;

class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A non-blocking stream. The host does all work at once, and its handle is null.
class Stream {
 public:
  virtual ~Stream() = default;
  [[nodiscard]] virtual void* handle() const { return nullptr; }  // cudaStream_t
  virtual void sync() {}
};

// An instantiated graph. On the host it calls the captured function again.
class Graph {
 public:
  virtual ~Graph() = default;
  [[nodiscard]] virtual void* handle() const { return nullptr; }  // cudaGraph_t
  virtual void launch(Stream& stream) = 0;
};

// Owns device memory, 256-byte aligned and not initialised. It must not outlive its device.
class Memory {
 public:
  Memory() = default;
  Memory(std::shared_ptr<std::byte> data, std::size_t bytes) : data_(std::move(data)), bytes_(bytes) {}

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::span<std::byte> span() const { return {data(), bytes_}; }

 private:
  std::shared_ptr<std::byte> data_;
  std::size_t bytes_ = 0;
};

// The defaults suit the host, which does all work at once.
class Device {
 public:
  Device(std::string name, int capability) : name_(std::move(name)), capability_(capability) {}
  virtual ~Device() = default;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int capability() const { return capability_; }  // 90 for sm_90; 0 on the host
  [[nodiscard]] bool is_host() const { return capability_ == 0; }
  // What tells a candidate where its memory is.
  [[nodiscard]] std::uint32_t plan_flags() const { return is_host() ? std::uint32_t{THINMM_HOST} : 0; }

  virtual Memory allocate(std::size_t bytes) = 0;
  // At least `bytes`, with unmapped pages before the first byte and after the last.
  virtual Memory allocate_fenced(std::size_t bytes) = 0;

  // In stream order, like copy and fill.
  Memory allocate_copy(const void* data, std::size_t bytes, Stream& stream) {
    Memory memory = allocate(bytes);
    copy(memory.data(), data, bytes, stream);
    return memory;
  }
  Memory allocate_filled(std::size_t bytes, std::uint16_t pattern, Stream& stream) {
    Memory memory = allocate(bytes + (bytes % 2));
    fill(memory.data(), pattern, memory.bytes(), stream);
    return memory;
  }

  virtual std::unique_ptr<Stream> make_stream() { return std::make_unique<Stream>(); }
  // Records what `enqueue` puts on the stream. The host calls it at each launch instead, so it must stay valid.
  virtual std::unique_ptr<Graph> capture(Stream& stream, std::function<void()> enqueue) = 0;

  // These are in stream order. A host source may be reused on return; a host destination is ready after a sync.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream& stream) = 0;
  // Copies contiguous rows to ones that lie `pitch` bytes apart.
  virtual void spread_rows(void* to, std::size_t pitch, const void* from, std::size_t row_bytes, std::size_t rows,
                           Stream& stream) = 0;
  virtual void fill(void* to, std::uint16_t pattern, std::size_t bytes, Stream& stream) = 0;
  // Sets *first, in device memory, to the lesser of itself and the index of the first 16-bit word that differs.
  virtual void find_other(const void* words, std::uint16_t pattern, std::size_t bytes, std::uint64_t* first,
                          Stream& stream) = 0;
  // Adds to *sum, in device memory, a checksum of the 16-bit words and their positions.
  virtual void checksum(const void* words, std::size_t bytes, std::uint64_t* sum, Stream& stream) = 0;
  virtual void run_turn(const Turn& turn, Stream& stream) = 0;
  // Holds the stream back, so that work queues up behind it.
  virtual void stall(int /*microseconds*/, Stream& /*stream*/) {}

  // Waits for every stream, the candidate's own too.
  virtual void sync() {}
  // The CUDA runtime's pending error, which this clears; empty if there is none.
  virtual std::string take_pending_error() { return {}; }

 private:
  std::string name_;
  int capability_;
};

// Throws DeviceError, with the reason, if there is no usable GPU.
std::unique_ptr<Device> open_device(DeviceKind kind);

}  // namespace thinmm::harness
