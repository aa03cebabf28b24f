// CUDA's driver API: a card's context, and its streams and events.
#ifndef BELFRY_BACKENDS_CUDA_CONTEXT_H_
#define BELFRY_BACKENDS_CUDA_CONTEXT_H_

#include <cuda.h>

#include <map>
#include <mutex>
#include <string>

#include "belfry/backends/gpu/driver.h"
#include "belfry/backends/library.h"

namespace belfry::internal::cuda {

struct CudaApi : Library {
  explicit CudaApi(const std::string& file = "libcuda.so.1")
      : Library(file, BELFRY_CUDA_LIBRARIES) {}

  BELFRY_IMPORT(cuCtxEnablePeerAccess);
  BELFRY_IMPORT(cuCtxSetCurrent);
  BELFRY_IMPORT(cuDeviceGet);
  BELFRY_IMPORT(cuDeviceGetAttribute);
  BELFRY_IMPORT(cuDeviceGetCount);
  BELFRY_IMPORT(cuDevicePrimaryCtxRetain);
  BELFRY_IMPORT(cuDriverGetVersion);
  BELFRY_IMPORT(cuEventCreate);
  BELFRY_IMPORT(cuEventDestroy);
  BELFRY_IMPORT(cuEventQuery);
  BELFRY_IMPORT(cuEventRecord);
  BELFRY_IMPORT(cuGetErrorString);
  BELFRY_IMPORT(cuGraphDestroy);
  BELFRY_IMPORT(cuGraphExecDestroy);
  BELFRY_IMPORT(cuGraphInstantiate);
  BELFRY_IMPORT(cuGraphLaunch);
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
};

absl::Status Check(CUresult result, std::string_view call);
#define BELFRY_CUDA(function, ...) Check(Loaded<CudaApi>().function(__VA_ARGS__), #function)

// A card's primary context, which the libraries use too. It lasts as long as the process, as do its
// kernels. Thread-safe.
class Context {
 public:
  static absl::StatusOr<Context*> Of(int card);

  // Makes it the calling thread's.
  absl::Status Enter() const;
  int capability() const { return capability_; }  // As in 90.

  absl::StatusOr<std::unique_ptr<gpu::Queue>> NewQueue() const;
  absl::StatusOr<std::unique_ptr<gpu::Marker>> NewMarker() const;
  absl::StatusOr<CUfunction> FunctionOf(const gpu::KernelCode& code);

 private:
  Context(CUcontext context, int capability) : context_(context), capability_(capability) {}

  CUcontext context_;
  int capability_;
  std::mutex mutex_;
  std::map<std::string, CUfunction> functions_;
};

// Also enters the queue's context.
absl::StatusOr<CUstream> EnterStream(gpu::Queue& queue);

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_CONTEXT_H_
