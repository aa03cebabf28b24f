#include "belfry/backends/simulated/simulated_driver.h"

#include <atomic>

#include "belfry/backends/gpu/device/products.h"
#include "belfry/backends/simulated/machine.h"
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

  ProgramOr PlanConvolution(ConvPass pass, const ConvGeometry& conv) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("PlanConvolution"));
    if (const auto& hook = machine_.options().on_convolution) {
      BELFRY_RETURN_IF_ERROR(hook(pass, conv));
    }
    const auto& [batch, in, out, groups, h, w] = conv;
    const int64_t results = pass == ConvPass::kForward ? batch * h.output * w.output * out
                            : pass == ConvPass::kInputGrad
                                ? batch * h.input * w.input * in
                                : h.kernel * w.kernel * in / groups * out;
    return std::make_unique<ThreadsProgram>(machine_, device::Convolve<float>{conv, pass, true},
                                            results, kWorkspaceBytes);
  }

  ProgramOr PlanProduct(const MatMulGeometry& p) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("PlanProduct"));
    return std::make_unique<ThreadsProgram>(machine_, std::bind_front(ColumnMajorProduct, p),
                                            p.batch * p.m * p.n, kWorkspaceBytes);
  }

  void Abandon() override {}

 private:
  Machine& machine_;
  int index_;
  int owner_;
};

// The nth collective of each rank meets the nth of the others. But for the flag, its state is
// touched only under the machine's lock.
class Meetings {
 public:
  explicit Meetings(size_t ranks) : arrived_(ranks), left_(ranks) {}

  void Abort() { is_aborted_ = true; }

  absl::Status Arrive(const CollectiveSpec& spec, int rank, void* const* inputs) {
    std::vector<Tensor>& brought = meetings_[arrived_[rank]++].inputs[rank];
    for (const TensorType& type : spec.tensors) {
      const auto* const bytes = static_cast<const std::byte*>(*inputs++);
      brought.push_back(Tensor::FromBytes(type, std::span(bytes, type.bytes())));
    }
    return absl::OkStatus();
  }

  bool MayLeave(int rank) {
    return is_aborted_ || meetings_[left_[rank]].inputs.size() == left_.size();
  }

  absl::Status Leave(const CollectiveSpec& spec, int rank, void* const* outputs) {
    if (is_aborted_) return absl::OkStatus();  // As NCCL's kernels, with rubbish for results.
    const auto meeting = meetings_.find(left_[rank]++);
    const auto& inputs = meeting->second.inputs;
    for (const auto& [other, tensors] : inputs) {
      if (!std::ranges::equal(tensors, spec.tensors, {}, &Tensor::type)) {
        return absl::InternalError("the ranks differ in the order of their collectives");
      }
    }
    for (size_t i = 0; i < spec.tensors.size(); ++i) {
      VisitDType(spec.tensors[i].dtype, [&]<typename T>(T) {
        T* const sum = static_cast<T*>(outputs[i]);
        std::ranges::copy(inputs.at(std::max(spec.root, 0))[i].values<T>(), sum);
        for (int other = 1; spec.root < 0 && other < std::ssize(inputs); ++other) {
          const std::span<const T> terms = inputs.at(other)[i].values<T>();
          std::transform(terms.begin(), terms.end(), sum, sum, std::plus());
        }
      });
    }
    if (++meeting->second.left == left_.size()) meetings_.erase(meeting);
    return absl::OkStatus();
  }

 private:
  struct Meeting {
    std::map<int, std::vector<Tensor>> inputs;  // By rank.
    size_t left = 0;
  };

  std::atomic<bool> is_aborted_ = false;
  std::vector<int64_t> arrived_;  // By rank: at how many meetings.
  std::vector<int64_t> left_;
  std::map<int64_t, Meeting> meetings_;
};

class RankProgram final : public gpu::Program {
 public:
  RankProgram(Machine& machine, std::shared_ptr<Meetings> meetings, CollectiveSpec spec, int rank)
      : machine_(machine), meetings_(std::move(meetings)), spec_(std::move(spec)), rank_(rank) {}

  absl::Status Launch(gpu::Queue& queue, std::span<const Operand> operands) override {
    const auto outputs = operands.begin() + std::ssize(spec_.tensors);
    BELFRY_RETURN_IF_ERROR(
        machine_.Launch(queue, {"Collective",
                                {operands.begin(), outputs},
                                std::bind_front(&Meetings::Arrive, meetings_, spec_, rank_)}));
    // The inputs are in use until the end.
    const auto leave = [meetings = meetings_, spec = spec_, rank = rank_](void* const* all) {
      return meetings->Leave(spec, rank, all + spec.tensors.size());
    };
    return machine_.Launch(queue, {"Collective",
                                   {operands.begin(), operands.end()},
                                   leave,
                                   std::bind_front(&Meetings::MayLeave, meetings_, rank_)});
  }

 private:
  Machine& machine_;
  std::shared_ptr<Meetings> meetings_;
  CollectiveSpec spec_;
  int rank_;
};

class SimulatedCommunicator final : public gpu::Communicator {
 public:
  SimulatedCommunicator(Machine& machine, size_t ranks)
      : machine_(machine), meetings_(std::make_shared<Meetings>(ranks)) {}

  ProgramOr Plan(const CollectiveSpec& spec, int rank) override {
    return std::make_unique<RankProgram>(machine_, meetings_, spec, rank);
  }
  absl::Status Check() override { return machine_.Enter("Check"); }
  void Abort() override { meetings_->Abort(); }

 private:
  Machine& machine_;
  std::shared_ptr<Meetings> meetings_;
};

class SimulatedDriver final : public gpu::Driver {
 public:
  explicit SimulatedDriver(Options options) : machine_(std::move(options)) {}

  int CountCards() const override { return machine_.options().cards; }

  absl::StatusOr<std::unique_ptr<gpu::Card>> Open(int index) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("Open"));
    return std::make_unique<SimulatedCard>(machine_, index);
  }

  absl::StatusOr<std::unique_ptr<gpu::Communicator>> Connect(std::span<const int> cards) override {
    BELFRY_RETURN_IF_ERROR(machine_.Enter("Connect"));
    return std::make_unique<SimulatedCommunicator>(machine_, cards.size());
  }

 private:
  Machine machine_;
};

}  // namespace

std::shared_ptr<gpu::Driver> NewDriver(Options options) {
  return std::make_shared<SimulatedDriver>(std::move(options));
}

}  // namespace belfry::internal::simulated
