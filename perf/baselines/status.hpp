// How the baselines' C functions report an error.
#pragma once

#include <exception>
#include <new>

#include "thinmm/thinmm.h"

namespace thinmm::perf {

// Keeps the sentence for thinmm_last_error.
thinmm_status refuse(thinmm_status status, const char* sentence);

template <typename Body>
thinmm_status guarded(Body body) {
  try {
    body();
    return THINMM_OK;
  } catch (const std::bad_alloc&) {
    return refuse(THINMM_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return refuse(THINMM_CUDA_ERROR, error.what());
  }
}

}  // namespace thinmm::perf
