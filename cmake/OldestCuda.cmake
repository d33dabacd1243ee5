# Refuses a toolkit that would otherwise fail minutes into the build. The Python loader's advice names the same one.
set(oldest_cuda 12.6)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS oldest_cuda)
  message(FATAL_ERROR "thinmm needs CUDA ${oldest_cuda} or later, but nvcc is ${CMAKE_CUDA_COMPILER_VERSION}. Name a "
                      "later nvcc in CUDACXX, or build for the host alone with -DTHINMM_CUDA=OFF.")
endif()
