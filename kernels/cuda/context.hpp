// Green contexts, which have only some of a card's SMs.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <optional>

namespace thinmm::gpu {

// Empty if the stream is not a green context's.
std::optional<int> green_sms_of(cudaStream_t stream);

// Steps out of a green context, if one is current, so that what is asked or created holds for the whole card.
class WholeCardScope {
 public:
  explicit WholeCardScope(int device);
  WholeCardScope(const WholeCardScope&) = delete;
  WholeCardScope& operator=(const WholeCardScope&) = delete;
  ~WholeCardScope();

 private:
  CUresult (*pop_)(CUcontext*) = nullptr;  // set once a context was pushed
};

}  // namespace thinmm::gpu
