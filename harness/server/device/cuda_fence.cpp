// cudaMalloc packs allocations side by side, so unmapped neighbours take the driver's virtual memory functions.
#include <cuda.h>

#include "harness/server/device/backends.hpp"
#include "harness/server/device/cuda_check.hpp"

namespace thinmm::harness {
namespace {

// Looked up at run time: a program linked to libcuda does not start without a driver.
template <typename Function>
class DriverFunction {
 public:
  explicit DriverFunction(const char* name) : name_(name) {
    constexpr unsigned kAsOfVersion = 12000;
    void* address = nullptr;
    cudaDriverEntryPointQueryResult found{};
    cuda_check(cudaGetDriverEntryPointByVersion(name, &address, kAsOfVersion, cudaEnableDefault, &found), name);
    if (found != cudaDriverEntryPointSuccess) throw DeviceError(std::string("the driver lacks ") + name);
    function_ = reinterpret_cast<Function*>(address);
  }

  void operator()(auto... arguments) const {
    const CUresult result = function_(arguments...);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (result != CUDA_SUCCESS) throw DeviceError(std::string(name_) + ": driver error " + std::to_string(result));
  }

  // For clean-up, which may follow a fault.
  void unchecked(auto... arguments) const { function_(arguments...); }

 private:
  const char* name_;
  Function* function_ = nullptr;
};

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
