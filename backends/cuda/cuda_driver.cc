#include "belfry/backends/cuda/cuda_driver.h"

#include <algorithm>
#include <atomic>

#include "belfry/backends/cuda/collectives.h"
#include "belfry/backends/cuda/compiler.h"
#include "belfry/backends/cuda/context.h"
#include "belfry/backends/cuda/convolutions.h"
#include "belfry/backends/cuda/presence.h"
#include "belfry/backends/cuda/products.h"
#include "belfry/backends/cuda/search.h"
#include "belfry/base/status.h"

namespace belfry::internal::cuda {
namespace {

class KernelProgram final : public gpu::Program {
 public:
  KernelProgram(CUfunction function, const gpu::KernelCode& code)
      : function_(function),
        addresses_(code.operands),
        blocks_(static_cast<uint32_t>(code.blocks)) {}

  absl::Status Launch(gpu::DriverStream& stream, std::span<const gpu::Operand> operands) override {
    BELFRY_ASSIGN_OR_RETURN(CUstream handle, EnterStream(stream));
    std::ranges::transform(operands, addresses_.begin(), &gpu::Operand::address);
    void* argument = static_cast<void*>(addresses_.data());
    return BELFRY_CUDA(cuLaunchKernel, function_, blocks_, 1, 1, device::kThreads, 1, 1, 0, handle,
                       &argument, nullptr);
  }

 private:
  CUfunction function_;
  std::vector<void*> addresses_;
  uint32_t blocks_;
};

class CudaGpu final : public gpu::Gpu {
 public:
  CudaGpu(Context& context, const GpuOptions& options)
      : Gpu(options, context.verdicts()),
        context_(context),
        libraries_(new Libraries{Convolutions(options.deterministic)}) {}
  ~CudaGpu() override {
    if (MayRelease()) delete libraries_;
  }

  std::string identity() const override { return context_.identity(); }

  absl::StatusOr<Buffer> Allocate(int64_t bytes) override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    CUdeviceptr address = 0;
    const absl::Status status = BELFRY_CUDA(cuMemAlloc, &address, std::max<int64_t>(bytes, 1));
    if (absl::IsResourceExhausted(status)) {
      if (const std::optional<int64_t> free = FreeBytes()) return gpu::OutOfMemory(bytes, *free);
    }
    BELFRY_RETURN_IF_ERROR(status);
    return Buffer(std::bit_cast<std::byte*>(address), [this, address](std::byte*) {
      if (MayRelease()) BELFRY_CUDA(cuMemFree, address).IgnoreError();
    });
  }

  std::optional<int64_t> FreeBytes() override {
    size_t free = 0;
    size_t total = 0;
    if (!context_.Enter().ok() || !BELFRY_CUDA(cuMemGetInfo, &free, &total).ok())
      return std::nullopt;
    return static_cast<int64_t>(free);
  }

  absl::StatusOr<Buffer> AllocatePinned(int64_t bytes) override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    void* address = nullptr;
    BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuMemHostAlloc, &address, std::max<int64_t>(bytes, 1),
                                       CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    return Buffer(static_cast<std::byte*>(address), [this](std::byte* memory) {
      if (MayRelease()) BELFRY_CUDA(cuMemFreeHost, memory).IgnoreError();
    });
  }

  absl::StatusOr<std::unique_ptr<gpu::DriverStream>> NewStream() override {
    return context_.NewStream();
  }
  absl::StatusOr<std::unique_ptr<gpu::DriverEvent>> NewEvent() override {
    return context_.NewEvent();
  }

  gpu::ProgramOr Compile(const gpu::KernelCode& code) override {
    BELFRY_ASSIGN_OR_RETURN(CUfunction function, context_.FunctionOf(code));
    return std::make_unique<KernelProgram>(function, code);
  }
  std::string compiler() const override { return NameOfCompiler(); }
  bool has_bfloat16() const override { return context_.capability() >= 80; }

  absl::StatusOr<std::vector<gpu::Engine>> ListEngines(const gpu::Product& product) override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    return std::holds_alternative<gpu::Convolution>(product.shape)
               ? libraries_->convolutions.ListEngines(product)
               : libraries_->products.ListEngines(product);
  }

  void Abandon() override { is_abandoned_ = true; }

 private:
  struct Libraries {
    Convolutions convolutions;
    Products products;
  };

  // Releasing waits for all the card's work.
  bool MayRelease() const { return !is_abandoned_ && context_.Enter().ok(); }

  Context& context_;
  Libraries* libraries_;
  std::atomic<bool> is_abandoned_ = false;
};

class CudaDriver final : public gpu::Driver {
 public:
  explicit CudaDriver(int gpus) : gpus_(gpus) {}

  int CountGpus() const override { return gpus_; }

  absl::StatusOr<std::unique_ptr<gpu::Gpu>> Open(int index, const GpuOptions& options) override {
    BELFRY_ASSIGN_OR_RETURN(Context* const context, Context::Of(index));
    return std::make_unique<CudaGpu>(*context, options);
  }

  absl::StatusOr<std::unique_ptr<gpu::Communicator>> Connect(std::span<const int> gpus,
                                                             Network* network,
                                                             double timeout_seconds) override {
    return ConnectWithNccl(gpus, network, timeout_seconds);
  }

 private:
  int gpus_;
};

absl::StatusOr<int> StartDriver() {
  BELFRY_RETURN_IF_ERROR(Load<CudaApi>().status());
  const CUresult started = Loaded<CudaApi>().cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE || started == CUDA_ERROR_STUB_LIBRARY) return 0;
  BELFRY_RETURN_IF_ERROR(Check(started, "cuInit"));
  int version = 0;
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuDriverGetVersion, &version));
  if (version / 1000 < kOldestCuda) {
    return Invalid("it is for CUDA ", version / 1000, ", and Belfry needs ", kOldestCuda,
                   " or later");
  }
  int gpus = 0;
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuDeviceGetCount, &gpus));
  return gpus;
}

}  // namespace

absl::StatusOr<int> CountGpus() {
  if (!HasDriver()) return 0;
  const absl::StatusOr<int> gpus = StartDriver();
  if (gpus.ok()) return *gpus;
  return absl::FailedPreconditionError(
      absl::StrCat("this machine's NVIDIA driver cannot be used: ", gpus.status().message()));
}

absl::StatusOr<std::shared_ptr<gpu::Driver>> LoadDriver() {
  BELFRY_ASSIGN_OR_RETURN(const int gpus, CountGpus());
  if (gpus > 0) return std::make_shared<CudaDriver>(gpus);
  return absl::NotFoundError("there is no such device: no NVIDIA driver shows a GPU");
}

std::string VisibleGpus() {
  std::string uuids;
  for (int gpu = 0, gpus = CountGpus().value_or(0); gpu < gpus; ++gpu) {
    absl::StrAppend(&uuids, UuidOf(gpu).value_or(""), " ");
  }
  return uuids;
}

}  // namespace belfry::internal::cuda
