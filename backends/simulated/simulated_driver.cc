#include "belfry/backends/simulated/simulated_driver.h"

#include <atomic>

#include "belfry/backends/gpu/device/products.h"
#include "belfry/backends/simulated/communicator.h"
#include "belfry/backends/simulated/machine.h"
#include "belfry/base/bfloat16.h"
#include "belfry/base/status.h"

namespace belfry::internal::simulated {
namespace {

using gpu::Operand;
using gpu::ProgramOr;

constexpr int64_t kWorkspaceBytes = 1000;

// The threads run backwards, so that none can count on those before it.
class ThreadsProgram final : public gpu::Program {
 public:
  ThreadsProgram(Machine& machine, std::function<void(void* const*, uint32_t)> body,
                 int64_t threads, int64_t workspace_bytes = 0)
      : machine_(machine),
        body_(std::make_shared<decltype(body)>(std::move(body))),
        threads_(threads),
        workspace_bytes_(workspace_bytes) {}

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  absl::Status Launch(gpu::Queue& queue, std::span<const Operand> operands) override {
    if (workspace_bytes_ > 0 && reinterpret_cast<uintptr_t>(operands.back().address) % 256 != 0) {
      return absl::InternalError("a library's workspace is not aligned");
    }
    for (const Operand& operand : operands) {
      if (reinterpret_cast<uintptr_t>(operand.address) % 64 != 0) {
        return absl::InternalError("an operand is not aligned");
      }
    }
    const auto run = [body = body_, threads = threads_, workspace = workspace_bytes_,
                      last = operands.size() - 1](void* const* addresses) {
      std::fill_n(static_cast<std::byte*>(addresses[last]), workspace, std::byte{0xFF});
      for (int64_t thread = threads - 1; thread >= 0; --thread) (*body)(addresses, thread);
      return absl::OkStatus();
    };
    return machine_.Launch(queue, {"Launch", {operands.begin(), operands.end()}, run});
  }

 private:
  Machine& machine_;
  std::shared_ptr<const std::function<void(void* const*, uint32_t)>> body_;
  int64_t threads_;
  int64_t workspace_bytes_;
};

// As BLAS defines it, with the leading dimensions that cuBLASLt is given.
void ColumnMajorProduct(const MatMulGeometry& p, void* const* operands, uint32_t thread) {
  uint32_t item = thread;
  const int64_t row = device::Take(item, p.m);
  const int64_t column = device::Take(item, p.n);
  const float* const a = static_cast<float*>(operands[0]) + item * p.m * p.k;
  const float* const b = static_cast<float*>(operands[1]) + item * p.k * p.n;
  double sum = 0;
  for (int64_t i = 0; i < p.k; ++i) {
    sum += double{p.transpose_a ? a[i + row * p.k] : a[row + i * p.m]} *
           (p.transpose_b ? b[column + i * p.n] : b[i + column * p.k]);
  }
  device::Store<float>(operands[2], thread, sum);
}

using Body = std::function<void(void* const*, uint32_t)>;

// One thread that does the work of `body`'s, whose operands of those sizes are bfloat16.
Body OnBFloat16(Body body, std::array<int64_t, 3> sizes, bool is_result_narrow) {
  return [=, body = std::move(body)](void* const* operands, uint32_t /*thread*/) {
    std::array<std::vector<float>, 3> wide;
    for (int i = 0; i < 2; ++i) {
      const auto* const narrow = static_cast<const uint16_t*>(operands[i]);
      std::transform(narrow, narrow + sizes[i], std::back_inserter(wide[i]), FromBFloat16);
    }
    wide[2].resize(sizes[2]);
    const std::array<void*, 3> addresses = {wide[0].data(), wide[1].data(),
                                            is_result_narrow ? wide[2].data() : operands[2]};
    for (uint32_t thread = 0; thread < sizes[2]; ++thread) body(addresses.data(), thread);
    if (is_result_narrow)
      std::ranges::transform(wide[2], static_cast<uint16_t*>(operands[2]), ToBFloat16);
  };
}

class SimulatedCard final : public gpu::Card {
 public:
  SimulatedCard(Machine& machine, int index)
      : machine_(machine), index_(index), owner_(machine.NewOwner()) {}

  absl::StatusOr<Buffer> Allocate(int64_t bytes) override {
    return machine_.Allocate(owner_, index_, bytes);
  }
  absl::StatusOr<Buffer> AllocatePinned(int64_t bytes) override {
    return machine_.Allocate(owner_, std::nullopt, bytes);
  }
  absl::StatusOr<std::unique_ptr<gpu::Queue>> NewQueue() override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("NewQueue"));
    return machine_.NewQueue(owner_);
  }
  absl::StatusOr<std::unique_ptr<gpu::Marker>> NewMarker() override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("NewMarker"));
    return machine_.NewMarker();
  }

  ProgramOr Compile(gpu::KernelCode code) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("Compile"));
    if (const auto& hook = machine_.options().on_compile) BELFRY_RETURN_IF_ERROR(hook(code));
    return std::make_unique<ThreadsProgram>(machine_, std::move(code.on_host), code.threads);
  }

  bool has_bfloat16() const override { return true; }

  ProgramOr PlanConvolution(ConvPass pass, const ConvGeometry& conv, Storage storage) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("PlanConvolution"));
    if (const auto& hook = machine_.options().on_convolution) {
      BELFRY_RETURN_IF_ERROR(hook(pass, conv));
    }
    const auto& [batch, in, out, groups, h, w] = conv;
    const int64_t x = batch * h.input * w.input * in;
    const int64_t filter = h.kernel * w.kernel * in / groups * out;
    const int64_t y = batch * h.output * w.output * out;
    const std::array<int64_t, 3> by_pass[] = {{x, filter, y}, {y, filter, x}, {x, y, filter}};
    return LibraryCall(device::Convolve<float>{conv, pass, true}, by_pass[static_cast<int>(pass)],
                       storage, /*is_result_narrow=*/true);
  }

  ProgramOr PlanProduct(const MatMulGeometry& p, Storage storage) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("PlanProduct"));
    return LibraryCall(std::bind_front(ColumnMajorProduct, p),
                       {p.batch * p.m * p.k, p.batch * p.k * p.n, p.batch * p.m * p.n}, storage,
                       /*is_result_narrow=*/false);
  }

  void Abandon() override {}

 private:
  ProgramOr LibraryCall(Body body, std::array<int64_t, 3> sizes, Storage storage,
                        bool is_result_narrow) {
    const bool is_narrow = storage == Storage::kBFloat16;
    if (is_narrow) body = OnBFloat16(std::move(body), sizes, is_result_narrow);
    return std::make_unique<ThreadsProgram>(machine_, std::move(body), is_narrow ? 1 : sizes[2],
                                            kWorkspaceBytes);
  }

  Machine& machine_;
  int index_;
  int owner_;
};

class SimulatedDriver final : public gpu::Driver {
 public:
  explicit SimulatedDriver(Options options) : machine_(std::move(options)) {}

  int CountCards() const override { return machine_.options().cards; }

  absl::StatusOr<std::unique_ptr<gpu::Card>> Open(int index) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("Open"));
    return std::make_unique<SimulatedCard>(machine_, index);
  }

  absl::StatusOr<std::unique_ptr<gpu::Communicator>> Connect(std::span<const int> cards,
                                                             Network* network) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("Connect"));
    return NewCommunicator(machine_, cards, network);
  }

 private:
  Machine machine_;
};

}  // namespace

std::shared_ptr<gpu::Driver> NewDriver(Options options) {
  return std::make_shared<SimulatedDriver>(std::move(options));
}

}  // namespace belfry::internal::simulated
