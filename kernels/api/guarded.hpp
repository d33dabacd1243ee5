// How an exported function lets no exception out.
#pragma once

#include <cstdio>
#include <new>

#include "plan/error.hpp"

namespace thinmm::api {

// A fixed buffer, so that reporting a failure cannot fail.
inline thread_local char last_error[1024] = "";

template <std::size_t kSize>
void copy_text(char (&to)[kSize], const char* text) {
  static_cast<void>(std::snprintf(to, kSize, "%s", text));
}

template <class Work>
thinmm_status guarded(Work work) noexcept {
  try {
    work();
    last_error[0] = '\0';
    return THINMM_OK;
  } catch (const Error& error) {
    copy_text(last_error, error.what());
    return error.status();
  } catch (const std::bad_alloc&) {
    copy_text(last_error, "The host is out of memory.");
    return THINMM_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    copy_text(last_error, error.what());
  } catch (...) {
    copy_text(last_error, "The allocator threw an exception.");
  }
  return THINMM_INTERNAL_ERROR;
}

}  // namespace thinmm::api
