// Marks a function that is compiled for the host and, under nvcc, for the GPU too.
#pragma once

#ifdef __CUDACC__
#define THINMM_ANYWHERE __host__ __device__
#else
#define THINMM_ANYWHERE
#endif
