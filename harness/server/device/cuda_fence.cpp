// cudaMalloc packs allocations side by side, so unmapped neighbours take the driver's virtual memory functions.
#include <cuda.h>

#include "harness/server/device/backends.hpp"
#include "harness/server/device/cuda_check.hpp"
#include "harness/server/device/driver_function.hpp"

namespace thinmm::harness {
namespace {

struct Driver {
  DriverFunction<decltype(cuMemGetAllocationGranularity)> granularity{"cuMemGetAllocationGranularity"};
  DriverFunction<decltype(cuMemAddressReserve)> reserve{"cuMemAddressReserve"};
  DriverFunction<decltype(cuMemAddressFree)> free{"cuMemAddressFree"};
  DriverFunction<decltype(cuMemCreate)> create{"cuMemCreate"};
  DriverFunction<decltype(cuMemRelease)> release{"cuMemRelease"};
  DriverFunction<decltype(cuMemMap)> map{"cuMemMap"};
  DriverFunction<decltype(cuMemUnmap)> unmap{"cuMemUnmap"};
  DriverFunction<decltype(cuMemSetAccess)> set_access{"cuMemSetAccess"};
};

}  // namespace

// A failure here ends the worker, so nothing is undone.
Memory allocate_fenced_on_gpu(std::size_t bytes) {
  static const Driver kDriver;
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  cuda_check(cudaGetDevice(&properties.location.id), "cudaGetDevice");
  std::size_t page = 0;
  kDriver.granularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);

  const std::size_t size = round_up(bytes, page);
  const std::size_t reserved = size + (2 * page);
  CUdeviceptr base = 0;
  kDriver.reserve(&base, reserved, page, CUdeviceptr{0}, 0U);
  const CUdeviceptr start = base + page;
  CUmemGenericAllocationHandle handle = 0;
  kDriver.create(&handle, size, &properties, 0U);
  kDriver.map(start, size, 0U, handle, 0U);
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  kDriver.set_access(start, size, &access, 1U);

  const auto unmap = [=](std::byte*) {
    cudaDeviceSynchronize();  // unlike cudaFree, unmapping does not wait
    kDriver.unmap.unchecked(start, size);
    kDriver.release.unchecked(handle);
    kDriver.free.unchecked(base, reserved);
  };
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers
  return {std::shared_ptr<std::byte>(reinterpret_cast<std::byte*>(start), unmap), size};
}

}  // namespace thinmm::harness
