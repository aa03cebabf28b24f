#include "belfry/backends/cpu/cpu_backend.h"

#include <hwy/targets.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>

#include "belfry/backends/cpu/gradient_loop_kernel.h"
#include "belfry/backends/cpu/kernels.h"
#include "belfry/backends/cpu/loop_kernel.h"
#include "belfry/backends/cpu/products/onednn.h"
#include "belfry/backends/cpu/products/products.h"
#include "belfry/backends/cpu/shared_memory_collective.h"
#include "belfry/base/status.h"
#include "belfry/base/system_limits.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kCheckedBytes = 8 << 20;
constexpr int kMaxThreadsPerDevice = 1024;

// Of all devices, whose arenas are allocated before any is touched.
std::atomic<int64_t> reserved_bytes = 0;

// Its own stream, which does its work at once.
class CpuDevice final : public Device, private Stream {
 public:
  explicit CpuDevice(std::vector<CoreBinding> bindings) : pool_(std::move(bindings)) {}

  bool shares_host_memory() const override { return true; }
  bool has_bfloat16() const override { return HasBFloat16(); }
  CoreBinding binding() const override { return pool_.binding(0); }
  Stream& stream(StreamUse /*use*/) override { return *this; }

  absl::StatusOr<Buffer> Allocate(int64_t bytes) override {
    const int64_t alignment = bytes >= kHugePage ? kHugePage : 64;
    if (bytes >= kCheckedBytes) BELFRY_RETURN_IF_ERROR(CheckFitsInMemory(bytes, reserved_bytes));
    void* memory = nullptr;
    if (posix_memalign(&memory, alignment, std::max<int64_t>(bytes, 1)) != 0) {
      return absl::ResourceExhaustedError(absl::StrCat("out of memory for ", bytes >> 20, " MiB"));
    }
    if (alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
    reserved_bytes += bytes;
    return Buffer(static_cast<std::byte*>(memory), [bytes](std::byte* buffer) {
      reserved_bytes -= bytes;
      std::free(buffer);
    });
  }

  std::optional<int64_t> FreeBytes() override {
    const std::optional<MemoryUse> use = ReadMemoryUse(reserved_bytes);
    return use ? std::optional(use->free) : std::nullopt;
  }

  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override { return nullptr; }

  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const OpSpec& spec) override {
    return MakeKernel(spec, pool_.size());
  }
  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const LoopProgram& program) override {
    return (program.gradients.empty() ? MakeLoopKernel : MakeGradientLoopKernel)(program,
                                                                                 pool_.size());
  }

 private:
  absl::Status Launch(Kernel& kernel, KernelArgs args) override {
    args.pool = &pool_;
    return kernel.Run(args);
  }
  absl::Status Copy(void* to, const void* from, int64_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }
  absl::Status Fill(void* to, uint8_t byte, int64_t bytes) override {
    if (bytes > 0) std::memset(to, byte, bytes);
    return absl::OkStatus();
  }
  absl::Status Record(Event& /*event*/) override { return absl::OkStatus(); }
  absl::Status Wait(Event& event) override { return event.Synchronize(); }
  absl::Status Synchronize() override { return absl::OkStatus(); }

  ThreadPool pool_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads_per_device) : threads_per_device_(threads_per_device) {}

  absl::StatusOr<std::unique_ptr<Device>> Open(const DeviceName& name,
                                               const DeviceList& all) override {
    if (name.kind != "cpu") {
      return absl::NotFoundError("there is no such device; the kinds are cpu, gpu and sim");
    }
    if (threads_per_device_ < 0 || threads_per_device_ > kMaxThreadsPerDevice) {
      return Invalid("threads_per_device must be from 0 to ", kMaxThreadsPerDevice, ", not ",
                     threads_per_device_);
    }
    const auto devices = std::ranges::count(all, "cpu", &DeviceName::kind);
    std::vector<CoreBinding> bindings =
        CoreBindingsOf(opened_++, static_cast<int>(devices), threads_per_device_, AvailableCores(),
                       ReadSystemLimits().cores);
    threads_per_device_ = static_cast<int>(bindings.size());  // Also for devices that come later.
    return std::make_unique<CpuDevice>(std::move(bindings));
  }

  bool HasKernel(const DeviceName& /*name*/, std::string_view composite) const override {
    return TunedKernels().contains(composite);
  }

  std::unique_ptr<Device> OpenHost() override {
    return std::make_unique<CpuDevice>(std::vector<CoreBinding>(1));
  }

  // Two ranks are faster adding for themselves, in the same pass as the optimizer. Ranks that share
  // a device could not meet.
  std::unique_ptr<Collective> CreateCollective(std::span<Device* const> ranks) override {
    if (ranks.size() <= 2 || std::set(ranks.begin(), ranks.end()).size() < ranks.size())
      return nullptr;
    return NewSharedMemoryCollective(static_cast<int>(ranks.size()));
  }

 private:
  int threads_per_device_;
  int opened_ = 0;
};

}  // namespace

std::unique_ptr<Backend> NewBackend(int threads_per_device) {
  // One variable limits all kernels, so that machines of two generations can give the same bits.
  static std::once_flag once;
  std::call_once(once, [] {
    if (!MayUseAvx512()) hwy::DisableTargets(HWY_AVX3);
  });
  return std::make_unique<CpuBackend>(threads_per_device);
}

std::vector<CoreBinding> CoreBindingsOf(int position, int devices, int threads_per_device,
                                        const std::vector<int>& cores,
                                        std::optional<double> quota) {
  const int all = static_cast<int>(cores.size());
  const int usable =
      quota && *quota < all ? std::max(static_cast<int>(std::lround(*quota)), 1) : all;
  const int fair_share = usable / devices;
  const int threads = threads_per_device > 0 ? threads_per_device : std::max(fair_share, 1);
  std::vector<CoreBinding> bindings(threads, {.alone = threads <= fair_share});
  for (int i = 0; usable == all && threads == fair_share && i < threads; ++i)
    bindings[i].core = cores[position * threads + i];
  return bindings;
}

}  // namespace belfry::internal::cpu
