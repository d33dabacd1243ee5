// Memory from a thinmm_allocator, returned to it on destruction.
#pragma once

#include <thinmm/ext.h>

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "format/layout.hpp"
#include "plan/error.hpp"

namespace thinmm {

constexpr std::size_t kBufferAlignment = 256;

inline constexpr thinmm_allocator kHeap{
    .struct_size = sizeof(thinmm_allocator),
    .allocate = [](void*, std::size_t bytes,
                   void*) { return std::aligned_alloc(kBufferAlignment, round_up(bytes, kBufferAlignment)); },
    .release = [](void*, void* memory) { std::free(memory); }};

class Buffer {
 public:
  Buffer() = default;

  Buffer(const thinmm_allocator& allocator, std::size_t bytes, void* stream)
      : memory_(allocator.allocate(allocator.context, bytes, stream), Release{allocator}), bytes_(bytes) {
    if (!memory_) throw Error(THINMM_OUT_OF_MEMORY, join("There is no memory for a buffer of ", bytes, " bytes."));
    if (reinterpret_cast<std::uintptr_t>(data()) % kBufferAlignment != 0) {
      refuse("The allocator returned memory that is not ", kBufferAlignment, "-byte aligned.");
    }
  }

  template <class T = void>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(memory_.get());
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  explicit operator bool() const { return memory_ != nullptr; }

 private:
  struct Release {
    thinmm_allocator allocator;
    void operator()(void* memory) const { allocator.release(allocator.context, memory); }
  };

  std::unique_ptr<void, Release> memory_{nullptr, Release{}};
  std::size_t bytes_ = 0;
};

}  // namespace thinmm
