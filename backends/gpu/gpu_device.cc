#include "belfry/backends/gpu/gpu_device.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "belfry/backends/gpu/kernels.h"
#include "belfry/base/status.h"

namespace belfry::internal::gpu {

class GpuDevice::GpuEvent final : public Event {
 public:
  GpuEvent(GpuDevice& device, std::unique_ptr<DriverEvent> event)
      : device_(device), event_(std::move(event)) {}

  static DriverEvent& DriverEventOf(Event& event) { return *static_cast<GpuEvent&>(event).event_; }

  absl::Status Synchronize() override {
    return device_.WaitUntil([this] { return event_->IsPassed(); });
  }

 private:
  GpuDevice& device_;
  std::unique_ptr<DriverEvent> event_;
};

class GpuDevice::GpuStream final : public StreamOfDriver {
 public:
  GpuStream(GpuDevice& device, std::unique_ptr<DriverStream> stream)
      : device_(device), stream_(std::move(stream)) {}

  DriverStream& stream() override { return *stream_; }

  absl::Status Launch(Kernel& kernel, KernelArgs args) override {
    args.stream = this;
    return kernel.Run(args);
  }
  absl::Status Copy(void* to, const void* from, int64_t bytes) override {
    return stream_->Copy(to, from, bytes);
  }
  absl::Status Fill(void* to, uint8_t byte, int64_t bytes) override {
    return stream_->Fill(to, byte, bytes);
  }
  absl::Status Record(Event& event) override {
    return stream_->Record(GpuEvent::DriverEventOf(event));
  }
  absl::Status Wait(Event& event) override { return stream_->Wait(GpuEvent::DriverEventOf(event)); }
  absl::Status Synchronize() override {
    BELFRY_RETURN_IF_ERROR(device_.WaitUntil([this] { return stream_->IsDone(); }));
    if (this == &device_.stream(StreamUse::kCompute)) device_.has_timed_out_ = false;
    return absl::OkStatus();
  }
  absl::StatusOr<std::unique_ptr<Recording>> Capture(
      absl::FunctionRef<absl::Status()> issue) override {
    if (!device_.gpu_->options().graphs) return nullptr;
    return stream_->Capture(issue);
  }

 private:
  GpuDevice& device_;
  std::unique_ptr<DriverStream> stream_;
};

absl::StatusOr<std::unique_ptr<Device>> GpuDevice::Open(Driver& driver, int gpu_index,
                                                        const GpuOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Gpu> gpu, driver.Open(gpu_index, options));
  std::unique_ptr<GpuDevice> device(new GpuDevice(std::move(gpu), gpu_index));
  for (std::unique_ptr<Stream>& slot : device->streams_) {
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<DriverStream> stream, device->gpu_->NewStream());
    slot = std::make_unique<GpuStream>(*device, std::move(stream));
  }
  return device;
}

void GpuDevice::Watch(const std::shared_ptr<Communicator>& communicator) {
  std::erase_if(watched_, std::mem_fn(&std::weak_ptr<Communicator>::expired));
  watched_.push_back(communicator);
}

absl::StatusOr<std::unique_ptr<Event>> GpuDevice::CreateEvent() {
  BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<DriverEvent> event, gpu_->NewEvent());
  return std::make_unique<GpuEvent>(*this, std::move(event));
}

absl::StatusOr<std::unique_ptr<Kernel>> GpuDevice::CreateKernel(const OpSpec& spec) {
  return MakeKernel(spec, *gpu_);
}

absl::StatusOr<std::unique_ptr<Kernel>> GpuDevice::CreateKernel(const LoopProgram& program) {
  return MakeKernel(program, *gpu_);
}

std::unique_ptr<Kernel> GpuDevice::Merge(std::span<MergedKernel> parts) {
  return Sequence::Merge(parts);
}

// A blocking wait could not be ended, so it polls.
absl::Status GpuDevice::WaitUntil(absl::FunctionRef<absl::StatusOr<bool>()> is_done) {
  using Clock = std::chrono::steady_clock;
  constexpr double kSpinSeconds = 0.5;
  constexpr double kGraceSeconds = 5;  // For aborted work to drain.
  const bool is_late = has_timed_out_;
  const double usual = gpu_->options().timeout_seconds;
  const double limit = is_late ? std::min(usual, kGraceSeconds) : usual;
  for (const Clock::time_point start = Clock::now();;) {
    BELFRY_ASSIGN_OR_RETURN(const bool done, is_done());
    if (done) return absl::OkStatus();
    const double waited = std::chrono::duration<double>(Clock::now() - start).count();
    if (waited > limit) break;
    if (waited < kSpinSeconds) {
      std::this_thread::yield();
      continue;
    }
    for (const std::weak_ptr<Communicator>& watched : watched_) {
      if (const auto communicator = watched.lock()) BELFRY_RETURN_IF_ERROR(communicator->Check());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  has_timed_out_ = true;
  if (is_late) gpu_->Abandon();
  return TimedOut("the device was not done", limit);
}

}  // namespace belfry::internal::gpu
