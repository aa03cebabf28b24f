#include "belfry/backends/simulated/simulated_driver.h"

#include <mutex>

#include "belfry/backends/simulated/blocks.h"
#include "belfry/backends/simulated/communicator.h"
#include "belfry/backends/simulated/libraries.h"
#include "belfry/backends/simulated/machine.h"
#include "belfry/base/status.h"

namespace belfry::internal::simulated {
namespace {

using gpu::Operand;
using gpu::ProgramOr;

constexpr int64_t kWorkspaceBytes = 1000;

class SimulatedProgram final : public gpu::Program {
 public:
  using Body = std::function<absl::Status(std::span<const Operand>, void* const* addresses)>;

  // With traits, it is a library's.
  SimulatedProgram(Machine& machine, Body body, std::optional<EngineTraits> traits = {})
      : machine_(machine),
        body_(std::make_shared<Body>(std::move(body))),
        traits_(std::move(traits)) {}

  std::optional<int64_t> workspace_bytes() const override {
    return traits_ ? std::optional(kWorkspaceBytes) : std::nullopt;
  }

  absl::Status Launch(gpu::DriverStream& stream, std::span<const Operand> given) override {
    const std::vector<Operand> operands(given.begin(), given.end());
    if (traits_ && reinterpret_cast<uintptr_t>(operands.back().address) % 256 != 0) {
      return absl::InternalError("a library's workspace is not aligned");
    }
    for (const Operand& operand : operands) {
      if (reinterpret_cast<uintptr_t>(operand.address) % 64 != 0) {
        return absl::InternalError("an operand is not aligned");
      }
    }
    const auto run = [body = body_, operands, traits = traits_](void* const* addresses) {
      if (traits) {
        std::fill_n(static_cast<std::byte*>(addresses[operands.size() - 1]), kWorkspaceBytes,
                    std::byte{0xFF});
        if (traits->on_launch) traits->on_launch();
      }
      return (*body)(operands, addresses);
    };
    return machine_.Launch(stream, {"Launch", operands, run, {}, traits_ ? traits_->seconds : 0});
  }

 private:
  Machine& machine_;
  std::shared_ptr<const Body> body_;
  std::optional<EngineTraits> traits_;
};

class SimulatedGpu final : public gpu::Gpu {
 public:
  SimulatedGpu(Machine& machine, int index, const GpuOptions& options)
      : Gpu(options, machine.options().verdicts),
        machine_(machine),
        index_(index),
        owner_(machine.NewOwner()) {}

  std::string identity() const override { return absl::StrCat("the simulated card ", index_); }

  absl::StatusOr<Buffer> Allocate(int64_t bytes) override {
    return machine_.Allocate(owner_, index_, bytes);
  }
  std::optional<int64_t> FreeBytes() override { return machine_.FreeBytes(index_); }
  absl::StatusOr<Buffer> AllocatePinned(int64_t bytes) override {
    return machine_.Allocate(owner_, std::nullopt, bytes);
  }
  absl::StatusOr<std::unique_ptr<gpu::DriverStream>> NewStream() override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("NewStream"));
    return machine_.NewStream(owner_);
  }
  absl::StatusOr<std::unique_ptr<gpu::DriverEvent>> NewEvent() override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("NewEvent"));
    return machine_.NewEvent();
  }

  ProgramOr Compile(const gpu::KernelCode& given) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("Compile"));
    gpu::KernelCode code = given;
    if (const auto& hook = machine_.options().on_compile) {
      static std::mutex mutex;
      const std::lock_guard lock(mutex);
      BELFRY_RETURN_IF_ERROR(hook(code));
    }
    return std::make_unique<SimulatedProgram>(
        machine_, std::bind_front(RunBlocks, std::move(code), machine_.options().skips_barriers));
  }
  std::string compiler() const override { return "the host's"; }
  bool has_bfloat16() const override { return true; }

  absl::StatusOr<std::vector<gpu::Engine>> ListEngines(const gpu::Product& product) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("ListEngines"));
    std::vector<EngineTraits> all(1);
    if (const auto& hook = machine_.options().engines) {
      BELFRY_ASSIGN_OR_RETURN(all, hook(product));
    }
    std::vector<gpu::Engine> engines;
    for (const EngineTraits& traits : all) {
      const auto build = [this, product, traits]() -> ProgramOr {
        const auto run = [product, traits, runs = 0](std::span<const Operand>,
                                                     void* const* addresses) mutable {
          ComputeProduct(product, traits, runs++, addresses);
          return absl::OkStatus();
        };
        return std::make_unique<SimulatedProgram>(machine_, run, traits);
      };
      engines.push_back({absl::StrCat("the simulated engine ", engines.size()), build});
    }
    return engines;
  }

  void Abandon() override {}

 private:
  Machine& machine_;
  int index_;
  int owner_;
};

class SimulatedDriver final : public gpu::Driver {
 public:
  explicit SimulatedDriver(Options options) : machine_(std::move(options)) {}

  int CountGpus() const override { return machine_.options().gpus; }

  absl::StatusOr<std::unique_ptr<gpu::Gpu>> Open(int index, const GpuOptions& options) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("Open"));
    return std::make_unique<SimulatedGpu>(machine_, index, options);
  }

  absl::StatusOr<std::unique_ptr<gpu::Communicator>> Connect(std::span<const int> gpus,
                                                             Network* network,
                                                             double /*timeout_seconds*/) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("Connect"));
    return NewCommunicator(machine_, gpus, network);
  }

 private:
  Machine machine_;
};

}  // namespace

std::shared_ptr<gpu::Driver> NewDriver(Options options) {
  return std::make_shared<SimulatedDriver>(std::move(options));
}

}  // namespace belfry::internal::simulated
