// Every check of a caller's arguments that needs no GPU. Each throws an Error that names the argument.
#pragma once

#include <algorithm>
#include <cstring>

#include "api/plan.hpp"

namespace thinmm::api {

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse("The argument ", name, " is null.");
  return *pointer;
}

void check_struct_size(std::uint32_t size, std::size_t known_size, const char* name);
void check_excess_is_zero(const void* given, std::uint32_t size, std::size_t known_size, const char* name);

// A struct that the caller filled, perhaps one from a newer header.
template <class T>
const T& input_struct(const T* given, const char* name) {
  check_struct_size(required(given, name).struct_size, sizeof(T), name);
  check_excess_is_zero(given, given->struct_size, sizeof(T), name);
  if (given->reserved != 0) refuse("The field ", name, ".reserved must be 0.");
  return *given;
}

// Fills the caller's struct, and leaves its size and any fields of a newer header as they are.
template <class T>
void write_struct(T* out, T value, const char* name) {
  check_struct_size(required(out, name).struct_size, sizeof(T), name);
  value.struct_size = out->struct_size;
  *out = value;
}

void check_weights(const thinmm_weights& weights);
void check_allocator(const thinmm_allocator& allocator);
// A matrix of the plan's shape and type: new weights, or room for the old ones.
void check_matrix(const thinmm_plan& plan, const void* data, std::int64_t ld, const char* name);
// The part of a call that decides its route.
void check_call_shape(const thinmm_plan& plan, const thinmm_call& call);
void check_call_memory(const thinmm_plan& plan, const thinmm_call& call);

}  // namespace thinmm::api
