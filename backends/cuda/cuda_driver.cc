#include "belfry/backends/cuda/cuda_driver.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "belfry/backends/cuda/collectives.h"
#include "belfry/backends/cuda/context.h"
#include "belfry/backends/cuda/convolutions.h"
#include "belfry/backends/cuda/products.h"
#include "belfry/backends/gpu/loop_code.h"
#include "belfry/base/status.h"

namespace belfry::internal::cuda {
namespace {

constexpr int kMinDriverVersion = 13000;

class KernelProgram final : public gpu::Program {
 public:
  KernelProgram(CUfunction function, const gpu::KernelCode& code)
      : function_(function),
        body_(code.body),
        addresses_(code.operands),
        threads_(static_cast<uint32_t>(code.threads)) {}

  absl::Status Launch(gpu::Queue& queue, std::span<const gpu::Operand> operands) override {
    BELFRY_ASSIGN_OR_RETURN(CUstream stream, EnterStream(queue));
    std::ranges::transform(operands, addresses_.begin(), &gpu::Operand::address);
    std::array<void*, 3> arguments = {body_.data(), static_cast<void*>(addresses_.data()),
                                      &threads_};
    const uint32_t blocks = (threads_ - 1) / gpu::kThreadsPerBlock + 1;
    return BELFRY_CUDA(cuLaunchKernel, function_, blocks, 1, 1, gpu::kThreadsPerBlock, 1, 1, 0,
                       stream, arguments.data(), nullptr);
  }

 private:
  CUfunction function_;
  std::string body_;
  std::vector<void*> addresses_;
  uint32_t threads_;
};

class CudaCard final : public gpu::Card {
 public:
  CudaCard(Context& context, const GpuOptions& options)
      : context_(context),
        libraries_(new Libraries{Convolutions(options), Products(options.tf32)}) {}
  ~CudaCard() override {
    if (MayRelease()) delete libraries_;
  }

  absl::StatusOr<Buffer> Allocate(int64_t bytes) override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    CUdeviceptr address = 0;
    const absl::Status status = BELFRY_CUDA(cuMemAlloc, &address, std::max<int64_t>(bytes, 1));
    size_t free = 0;
    size_t total = 0;
    if (absl::IsResourceExhausted(status) && BELFRY_CUDA(cuMemGetInfo, &free, &total).ok()) {
      return gpu::OutOfMemory(bytes, static_cast<int64_t>(free));
    }
    BELFRY_RETURN_IF_ERROR(status);
    return Buffer(std::bit_cast<std::byte*>(address), [this, address](std::byte*) {
      if (MayRelease()) BELFRY_CUDA(cuMemFree, address).IgnoreError();
    });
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

  absl::StatusOr<std::unique_ptr<gpu::Queue>> NewQueue() override { return context_.NewQueue(); }
  absl::StatusOr<std::unique_ptr<gpu::Marker>> NewMarker() override { return context_.NewMarker(); }

  gpu::ProgramOr Compile(gpu::KernelCode code) override {
    BELFRY_ASSIGN_OR_RETURN(CUfunction function, context_.FunctionOf(code));
    return std::make_unique<KernelProgram>(function, code);
  }
  bool has_bfloat16() const override { return context_.capability() >= 80; }

  gpu::ProgramOr PlanConvolution(ConvPass pass, const ConvGeometry& conv,
                                 Storage storage) override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    return libraries_->convolutions.Plan(pass, conv, storage);
  }
  gpu::ProgramOr PlanProduct(const MatMulGeometry& product, Storage storage) override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    return libraries_->products.Plan(product, storage);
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
  CudaDriver(int cards, const GpuOptions& options) : cards_(cards), options_(options) {}

  int CountCards() const override { return cards_; }

  absl::StatusOr<std::unique_ptr<gpu::Card>> Open(int index) override {
    BELFRY_ASSIGN_OR_RETURN(Context* const context, Context::Of(index));
    return std::make_unique<CudaCard>(*context, options_);
  }

  absl::StatusOr<std::unique_ptr<gpu::Communicator>> Connect(std::span<const int> cards,
                                                             Network* network) override {
    return ConnectWithNccl(cards, network);
  }

 private:
  int cards_;
  GpuOptions options_;
};

absl::StatusOr<int> CountCards() {
  if (const absl::Status status = Load<CudaApi>().status(); !status.ok()) {
    return WithContext(status, "no NVIDIA driver can be loaded");
  }
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuInit, 0));
  int version = 0;
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuDriverGetVersion, &version));
  if (version < kMinDriverVersion) {
    return Invalid("the NVIDIA driver is for CUDA ", version / 1000, ", and Belfry needs 13");
  }
  int cards = 0;
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuDeviceGetCount, &cards));
  return cards;
}

}  // namespace

absl::StatusOr<std::shared_ptr<gpu::Driver>> LoadDriver(const GpuOptions& options) {
  const absl::StatusOr<int> cards = CountCards();
  if (cards.ok()) return std::make_shared<CudaDriver>(*cards, options);
  return absl::NotFoundError(absl::StrCat("there is no such device: ", cards.status().message()));
}

}  // namespace belfry::internal::cuda
