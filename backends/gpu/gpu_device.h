// A logical device on a card, with a stream for each use. No wait of its goes past a deadline.
#ifndef BELFRY_BACKENDS_GPU_GPU_DEVICE_H_
#define BELFRY_BACKENDS_GPU_GPU_DEVICE_H_

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "belfry/backends/gpu/sequence.h"
#include "belfry/runtime/session.h"

namespace belfry::internal::gpu {

class GpuDevice final : public Device {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Open(Driver& driver, int gpu_index,
                                                      const GpuOptions& options);

  int gpu_index() const { return gpu_index_; }
  Gpu& gpu() const { return *gpu_; }
  // From now on, waiting for this device also reports the communicator's errors.
  void Watch(const std::shared_ptr<Communicator>& communicator);

  bool shares_host_memory() const override { return false; }
  bool has_bfloat16() const override { return gpu_->has_bfloat16(); }
  CoreBinding binding() const override { return {}; }
  Stream& stream(StreamUse use) override { return *streams_[static_cast<int>(use)]; }
  absl::StatusOr<Buffer> Allocate(int64_t bytes) override { return gpu_->Allocate(bytes); }
  std::optional<int64_t> FreeBytes() override { return gpu_->FreeBytes(); }
  absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) override {
    return gpu_->AllocatePinned(bytes);
  }
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override;
  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const OpSpec& spec) override;
  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const LoopProgram& program) override;
  std::unique_ptr<Kernel> Merge(std::span<MergedKernel> parts) override;

 private:
  class GpuEvent;
  class GpuStream;

  GpuDevice(std::unique_ptr<Gpu> gpu, int gpu_index)
      : gpu_(std::move(gpu)), gpu_index_(gpu_index) {}

  absl::Status WaitUntil(absl::FunctionRef<absl::StatusOr<bool>()> is_done);

  std::unique_ptr<Gpu> gpu_;
  int gpu_index_;
  std::array<std::unique_ptr<Stream>, 3> streams_;
  std::vector<std::weak_ptr<Communicator>> watched_;
  std::atomic<bool> has_timed_out_ = false;
};

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_GPU_DEVICE_H_
