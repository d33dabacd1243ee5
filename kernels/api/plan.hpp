// What the C interface needs of a plan, on the host or on a GPU. Arguments arrive validated.
#pragma once

#include <thinmm/ext.h>

#include <memory>
#include <string>
#include <vector>

#include "plan/weights.hpp"

namespace thinmm {

struct Explanation {
  std::string route;
  std::string reason;
};

enum class Search : std::uint8_t { kKernels, kCublasLt };

inline format::Matrix matrix_of(const thinmm_weights& weights) {
  return {weights.data, weights.n, weights.k, weights.ld,
          weights.dtype == THINMM_F32 ? format::Type::kF32 : format::Type::kBf16};
}

inline bool has_f32_output(const thinmm_weights& weights) {
  return weights.dtype == THINMM_F32 || (weights.flags & THINMM_Y_F32) != 0;
}

}  // namespace thinmm

struct thinmm_plan {
  thinmm_plan() = default;
  thinmm_plan(const thinmm_plan&) = delete;
  thinmm_plan& operator=(const thinmm_plan&) = delete;
  virtual ~thinmm_plan() = default;

  [[nodiscard]] virtual const thinmm::Weights& weights() const = 0;
  [[nodiscard]] virtual bool f32_output() const = 0;
  [[nodiscard]] virtual std::size_t workspace_bytes() const = 0;
  // With less than the above but this much, a call still runs, by a route that needs no more.
  [[nodiscard]] virtual std::size_t least_workspace_bytes() const { return workspace_bytes(); }

  virtual void project(const thinmm_call& call, void* stream) const = 0;
  virtual void unpack(void* out, std::int64_t ld, void* stream) const = 0;
  virtual void update(const void* data, std::int64_t ld, void* stream) = 0;

  [[nodiscard]] virtual const std::vector<std::string>& routes() const = 0;
  virtual void force_route(const char* name) = 0;
  virtual void search(thinmm::Search what, std::int64_t m, std::int64_t rows) = 0;
  virtual void search_variants(const char* name, std::size_t group) = 0;
  [[nodiscard]] virtual thinmm::Explanation explain(const thinmm_call& call) const = 0;
};

namespace thinmm {

// A null allocator means the library's own.
std::unique_ptr<thinmm_plan> make_host_plan(const thinmm_weights& weights, const thinmm_allocator* allocator);
std::unique_ptr<thinmm_plan> make_device_plan(const thinmm_weights& weights, const thinmm_allocator* allocator,
                                              void* stream);

// See thinmm_load_table.
void load_device_table(const char* path);

}  // namespace thinmm
