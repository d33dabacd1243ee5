// A plan that releases itself, and statuses as exceptions. Needs C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>

#include "ext.h"
#include "thinmm.h"

namespace thinmm {

class Error : public std::runtime_error {
 public:
  Error(thinmm_status status, const char* message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] thinmm_status status() const noexcept { return status_; }

 private:
  thinmm_status status_;
};

inline void check(thinmm_status status) {
  if (status != THINMM_OK) throw Error(status, thinmm_last_error());
}

// Contiguous weights [n, k].
inline thinmm_weights make_weights(const void* data, std::int64_t n, std::int64_t k, thinmm_dtype dtype = THINMM_BF16,
                                   std::uint32_t flags = 0) {
  thinmm_weights weights{};
  weights.struct_size = sizeof weights;
  weights.flags = flags;
  weights.data = data;
  weights.n = n;
  weights.k = k;
  weights.ld = k;
  weights.dtype = dtype;
  return weights;
}

// Owns a thinmm_plan, and can be moved. Each method is the C function of its name; a stream is a cudaStream_t.
// As with thinmm_release, work that uses the plan must be finished before it is destroyed.
class Plan {
 public:
  explicit Plan(const thinmm_weights& weights, void* stream = nullptr) : n_(weights.n), k_(weights.k) {
    thinmm_plan* plan = nullptr;
    check(thinmm_prepare(&weights, stream, &plan));
    plan_.reset(plan);
  }

  Plan(const thinmm_weights& weights, const thinmm_allocator& allocator, void* stream) : n_(weights.n), k_(weights.k) {
    thinmm_plan* plan = nullptr;
    check(thinmm_prepare_with(&weights, &allocator, stream, &plan));
    plan_.reset(plan);
  }

  [[nodiscard]] std::size_t workspace_bytes() const noexcept { return thinmm_workspace_bytes(get()); }

  // A call on contiguous x[m, k] and y[m, n]. Change its fields for a bias, pitches or a slice of the rows.
  [[nodiscard]] thinmm_call make_call(const void* x, std::int64_t m, void* y, void* workspace) const noexcept {
    thinmm_call call{};
    call.struct_size = sizeof call;
    call.x = x;
    call.m = m;
    call.ldx = k_;
    call.y = y;
    call.ldy = n_;
    call.rows = n_;
    call.workspace = workspace;
    call.workspace_bytes = workspace == nullptr ? 0 : workspace_bytes();
    return call;
  }

  void project(const thinmm_call& call, void* stream = nullptr) const { check(thinmm_project(get(), &call, stream)); }

  void unpack(void* out, std::int64_t ld, void* stream = nullptr) const {
    check(thinmm_unpack(get(), out, ld, stream));
  }

  void update(const void* data, std::int64_t ld, void* stream = nullptr) {
    check(thinmm_update(get(), data, ld, stream));
  }

  [[nodiscard]] thinmm_plan_facts facts() const {
    thinmm_plan_facts result{};
    result.struct_size = sizeof result;
    check(thinmm_get_facts(get(), &result));
    return result;
  }

  // For the rest of ext.h.
  [[nodiscard]] thinmm_plan* get() const noexcept { return plan_.get(); }

 private:
  struct Release {
    void operator()(thinmm_plan* plan) const noexcept { thinmm_release(plan); }
  };

  std::unique_ptr<thinmm_plan, Release> plan_;
  std::int64_t n_;
  std::int64_t k_;
};

}  // namespace thinmm
