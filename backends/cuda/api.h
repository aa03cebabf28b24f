// The functions of CUDA's driver, and the base of the other libraries' tables.
#ifndef BELFRY_BACKENDS_CUDA_API_H_
#define BELFRY_BACKENDS_CUDA_API_H_

#include <cuda.h>

#include <string>

#include "belfry/backends/library.h"

namespace belfry::internal::cuda {

struct CudaApi : Library {
  explicit CudaApi(const std::string& file = "libcuda.so.1") : Library(file, "") {}

  BELFRY_IMPORT(cuCtxEnablePeerAccess);
  BELFRY_IMPORT(cuCtxSetCurrent);
  BELFRY_IMPORT(cuDeviceGet);
  BELFRY_IMPORT(cuDeviceGetAttribute);
  BELFRY_IMPORT(cuDeviceGetCount);
  BELFRY_IMPORT(cuDeviceGetName);
  BELFRY_IMPORT(cuDeviceGetUuid_v2);
  BELFRY_IMPORT(cuDevicePrimaryCtxRetain);
  BELFRY_IMPORT(cuDriverGetVersion);
  BELFRY_IMPORT(cuEventCreate);
  BELFRY_IMPORT(cuEventDestroy);
  BELFRY_IMPORT(cuEventQuery);
  BELFRY_IMPORT(cuEventRecord);
  BELFRY_IMPORT(cuEventSynchronize);
  BELFRY_IMPORT(cuGetErrorString);
  BELFRY_IMPORT(cuGraphDestroy);
  BELFRY_IMPORT(cuGraphExecDestroy);
  BELFRY_IMPORT(cuGraphInstantiate);
  BELFRY_IMPORT(cuGraphLaunch);
  BELFRY_IMPORT(cuGraphUpload);
  BELFRY_IMPORT(cuInit);
  BELFRY_IMPORT(cuLaunchKernel);
  BELFRY_IMPORT(cuMemAlloc);
  BELFRY_IMPORT(cuMemFree);
  BELFRY_IMPORT(cuMemFreeHost);
  BELFRY_IMPORT(cuMemGetInfo);
  BELFRY_IMPORT(cuMemHostAlloc);
  BELFRY_IMPORT(cuMemcpyAsync);
  BELFRY_IMPORT(cuMemsetD8Async);
  BELFRY_IMPORT(cuModuleGetFunction);
  BELFRY_IMPORT(cuModuleLoadData);
  BELFRY_IMPORT(cuStreamBeginCapture);
  BELFRY_IMPORT(cuStreamCreate);
  BELFRY_IMPORT(cuStreamDestroy);
  BELFRY_IMPORT(cuStreamEndCapture);
  BELFRY_IMPORT(cuStreamQuery);
  BELFRY_IMPORT(cuStreamWaitEvent);
  // CUDA 13's header names a second version, which most drivers of CUDA 12 lack.
  decltype(&::cuEventElapsedTime) elapsed_time =
      reinterpret_cast<decltype(&::cuEventElapsedTime)>(Find("cuEventElapsedTime"));
};

absl::Status Check(CUresult result, std::string_view call);
#define BELFRY_CUDA(function, ...) Check(Loaded<CudaApi>().function(__VA_ARGS__), #function)

// The latest release of CUDA, such as 13, that both Belfry and the driver, if there is one, know.
int NewestUsableRelease();
// The release whose NVRTC and cuBLASLt this process uses.
int CudaRelease();

// Opens the file wherever Locate() finds it.
struct ToolkitLibrary : Library {
  explicit ToolkitLibrary(const std::string& file);
};

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_API_H_
