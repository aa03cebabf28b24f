#include "belfry/backends/gpu/gpu_collective.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "belfry/backends/gpu/collective_check.h"
#include "belfry/backends/gpu/kernels.h"
#include "belfry/base/status.h"

namespace belfry::internal::gpu {

// A communicator, and a place for the ranks' threads to meet. Thread-safe.
class Connection {
 public:
  Connection(std::shared_ptr<Communicator> communicator, size_t ranks, double timeout_seconds)
      : communicator_(std::move(communicator)),
        ranks_(ranks),
        timeout_(std::min(timeout_seconds, kLongestWaitSeconds)) {}

  Communicator& communicator() const { return *communicator_; }

  bool is_aborted() {
    const std::lock_guard lock(mutex_);
    return is_aborted_;
  }

  void Abort() {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(is_aborted_, true)) communicator_->Abort();
    changed_.notify_all();
  }

  absl::Status Barrier() {
    std::unique_lock lock(mutex_);
    const size_t all = (arrivals_++ / ranks_ + 1) * ranks_;
    changed_.notify_all();
    if (!changed_.wait_for(lock, timeout_, [&] { return is_aborted_ || arrivals_ >= all; })) {
      return TimedOut("another device did not come", timeout_.count());
    }
    return is_aborted_ ? absl::CancelledError("another device failed") : absl::OkStatus();
  }

 private:
  static constexpr double kLongestWaitSeconds = 1e8;  // The clock's count must not overflow.

  std::shared_ptr<Communicator> communicator_;
  size_t ranks_;
  std::chrono::duration<double> timeout_;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t arrivals_ = 0;
  bool is_aborted_ = false;
};

namespace {

// No thread goes on until all have launched. Its next call might wait for the collective while it
// holds a lock of the driver's that another rank needs in order to launch. Replays skip this.
class InStep final : public Program {
 public:
  InStep(std::unique_ptr<Program> program, Connection& connection)
      : program_(std::move(program)), connection_(connection) {}

  absl::Status Launch(DriverStream& stream, std::span<const Operand> operands) override {
    BELFRY_RETURN_IF_ERROR(connection_.Barrier());
    BELFRY_RETURN_IF_ERROR(program_->Launch(stream, operands));
    return connection_.Barrier();
  }

 private:
  std::unique_ptr<Program> program_;
  Connection& connection_;
};

class GpuCollective final : public Collective {
 public:
  GpuCollective(Driver& driver, std::vector<GpuDevice*> ranks, Network* network,
                double timeout_seconds, std::weak_ptr<Connection>& shared)
      : driver_(driver),
        ranks_(std::move(ranks)),
        network_(network),
        timeout_seconds_(timeout_seconds),
        shared_(shared) {}

  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const CollectiveSpec& spec,
                                                       int rank) override {
    if (!connection_) BELFRY_RETURN_IF_ERROR(Connect());
    const auto first = std::ranges::find_if(ranks_, std::identity());
    if (rank == first - ranks_.begin()) BELFRY_RETURN_IF_ERROR(Check(spec));

    Sequence sequence(ranks_[rank]->gpu());
    std::vector<Slot> inputs;
    std::vector<Slot> outputs;
    for (int i = 0; i < std::ssize(spec.tensors); ++i) {
      const TensorType& type = spec.tensors[i];
      const TensorType none = {type.dtype, {0}};
      inputs.push_back(sequence.Input(i, spec.routes[i].Sends(rank) ? type : none));
      outputs.push_back(sequence.Output(i, spec.routes[i].Receives(rank) ? type : none));
      if (!spec.bfloat16_wire) continue;
      const Slot term = sequence.Scratch(Element::kBFloat16, inputs[i].count());
      AddConversion(std::exchange(inputs[i], term), term, sequence);
      outputs[i] = sequence.Scratch(Element::kBFloat16, term.count()).Written();
    }
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Program> program, Plan(spec, rank));
    inputs.insert(inputs.end(), outputs.begin(), outputs.end());
    sequence.AddCheckedCall(std::move(program), std::move(inputs));
    for (int i = 0; spec.bfloat16_wire && i < std::ssize(spec.tensors); ++i) {
      AddConversion(outputs[i], sequence.Output(i, spec.tensors[i]), sequence);
    }
    return std::move(sequence).Finish();
  }

  void Abort() override {
    if (connection_) connection_->Abort();
  }
  void AbortCapture() override { Abort(); }

 private:
  ProgramOr Plan(const CollectiveSpec& spec, int rank) const {
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Program> program,
                            connection_->communicator().Plan(spec, rank));
    return std::make_unique<InStep>(std::move(program), *connection_);
  }

  absl::Status Check(const CollectiveSpec& spec) {
    std::vector<Gpu*> gpus;
    for (const GpuDevice* rank : ranks_) gpus.push_back(rank != nullptr ? &rank->gpu() : nullptr);
    const absl::Status status = CheckCollective(
        spec, {gpus, network_, connection_->communicator().library()},
        [&](int rank) { return Plan(spec, rank); }, [this] { Abort(); });
    if (!status.ok()) Abort();
    return status;
  }

  absl::Status Connect() {
    if (auto known = shared_.lock(); known && !known->is_aborted()) {
      connection_ = std::move(known);
      return absl::OkStatus();
    }
    std::vector<int> gpus;
    for (const GpuDevice* rank : ranks_)
      gpus.push_back(rank != nullptr ? rank->gpu_index() : kRemoteGpu);
    BELFRY_ASSIGN_OR_RETURN(const std::shared_ptr<Communicator> communicator,
                            driver_.Connect(gpus, network_, timeout_seconds_));
    std::vector<GpuDevice*> local = ranks_;
    std::erase(local, nullptr);
    for (GpuDevice* rank : local) rank->Watch(communicator);
    shared_ = connection_ =
        std::make_shared<Connection>(communicator, local.size(), timeout_seconds_);
    return absl::OkStatus();
  }

  Driver& driver_;
  std::vector<GpuDevice*> ranks_;
  Network* network_;
  double timeout_seconds_;
  std::weak_ptr<Connection>& shared_;
  std::shared_ptr<Connection> connection_;
};

}  // namespace

std::unique_ptr<Collective> NewCollective(Driver& driver, std::vector<GpuDevice*> ranks,
                                          Network* network, double timeout_seconds,
                                          std::weak_ptr<Connection>& shared) {
  return std::make_unique<GpuCollective>(driver, std::move(ranks), network, timeout_seconds,
                                         shared);
}

}  // namespace belfry::internal::gpu
