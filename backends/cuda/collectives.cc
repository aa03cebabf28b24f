#include "belfry/backends/cuda/collectives.h"

#include <nccl.h>

#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <ranges>
#include <thread>
#include <vector>

#include "belfry/backends/cuda/context.h"
#include "belfry/base/status.h"

namespace belfry::internal::cuda {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kReleasePatience(10);

struct NcclApi : ToolkitLibrary {
  NcclApi() : ToolkitLibrary("libnccl.so.2") {}

  BELFRY_IMPORT(ncclAllReduce);
  BELFRY_IMPORT(ncclBroadcast);
  BELFRY_IMPORT(ncclCommAbort);
  BELFRY_IMPORT(ncclCommGetAsyncError);
  BELFRY_IMPORT(ncclCommInitRankConfig);
  BELFRY_IMPORT(ncclGetErrorString);
  BELFRY_IMPORT(ncclGetLastError);
  BELFRY_IMPORT(ncclGetUniqueId);
  BELFRY_IMPORT(ncclGetVersion);
  BELFRY_IMPORT(ncclGroupEnd);
  BELFRY_IMPORT(ncclGroupStart);
  BELFRY_IMPORT(ncclReduce);
};

const NcclApi& Api() { return Loaded<NcclApi>(); }

// A call that is still in progress has not failed.
absl::Status CheckNccl(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("NCCL: ", Api().ncclGetErrorString(result), ". ",
                                          Api().ncclGetLastError(nullptr)));
}

ncclDataType_t TypeOf(DType dtype) {
  if (IsFloat(dtype)) return dtype == kF32 ? ncclFloat32 : ncclFloat64;
  return dtype == kU8 ? ncclUint8 : dtype == kI32 ? ncclInt32 : ncclInt64;
}

// Its communicator does not block, so no thread stays inside NCCL, and an abort can always come.
class Rank {
 public:
  Rank(ncclComm_t communicator, double timeout_seconds)
      : communicator_(communicator), timeout_seconds_(timeout_seconds) {}

  absl::Status Use(absl::FunctionRef<absl::Status(ncclComm_t)> calls) {
    const std::lock_guard lock(mutex_);
    return is_aborted_ ? absl::CancelledError("another device failed") : calls(communicator_);
  }

  // Whether all calls so far have been carried out or, for collectives, queued.
  absl::StatusOr<bool> IsReady() {
    ncclResult_t state = ncclSuccess;
    BELFRY_RETURN_IF_ERROR(Use([&](ncclComm_t communicator) {
      return CheckNccl(Api().ncclCommGetAsyncError(communicator, &state));
    }));
    BELFRY_RETURN_IF_ERROR(CheckNccl(state));
    return state == ncclSuccess;
  }

  absl::Status AwaitReady(std::string_view complaint) {
    for (const Clock::time_point start = Clock::now();; std::this_thread::yield()) {
      BELFRY_ASSIGN_OR_RETURN(const bool is_ready, IsReady());
      if (is_ready) return absl::OkStatus();
      if (std::chrono::duration<double>(Clock::now() - start).count() > timeout_seconds_) {
        return gpu::TimedOut(complaint, timeout_seconds_);
      }
    }
  }

  // From now on Use() refuses.
  ncclComm_t TakeForAbort() {
    const std::lock_guard lock(mutex_);
    is_aborted_ = true;
    return communicator_;
  }

 private:
  ncclComm_t communicator_;
  double timeout_seconds_;
  std::mutex mutex_;
  bool is_aborted_ = false;
};

class RankProgram final : public gpu::Program {
 public:
  RankProgram(std::shared_ptr<Rank> rank, CollectiveSpec spec)
      : rank_(std::move(rank)), spec_(std::move(spec)) {}

  absl::Status Launch(gpu::DriverStream& stream, std::span<const gpu::Operand> operands) override {
    BELFRY_ASSIGN_OR_RETURN(CUstream handle, EnterStream(stream));
    BELFRY_RETURN_IF_ERROR(rank_->Use([&](ncclComm_t communicator) {
      BELFRY_RETURN_IF_ERROR(CheckNccl(Api().ncclGroupStart()));
      absl::Status status;
      for (size_t i = 0; i < spec_.tensors.size() && status.ok(); ++i) {
        status = CheckNccl(
            Call(i, operands[i], operands[spec_.tensors.size() + i], communicator, handle));
      }
      status.Update(CheckNccl(Api().ncclGroupEnd()));
      return status;
    }));
    // Until then the collective is not in the stream, and nothing may follow it there.
    return rank_->AwaitReady("NCCL had not reached the other devices");
  }

 private:
  // A rank that lacks one of the two works in place on the other, which NCCL then only reads or
  // only writes.
  ncclResult_t Call(size_t tensor, const gpu::Operand& input, const gpu::Operand& output,
                    ncclComm_t communicator, CUstream handle) const {
    const void* const from = input.bytes > 0 ? input.address : output.address;
    void* const to = output.bytes > 0 ? output.address : input.address;
    const int64_t count = spec_.tensors[tensor].shape.num_elements();
    const ncclDataType_t type =
        spec_.bfloat16_wire ? ncclBfloat16 : TypeOf(spec_.tensors[tensor].dtype);
    const auto [kind, root] = spec_.routes[tensor];
    if (kind == Route::Kind::kAllReduce) {
      return Api().ncclAllReduce(from, to, count, type, ncclSum, communicator, handle);
    }
    if (kind == Route::Kind::kReduce) {
      return Api().ncclReduce(from, to, count, type, ncclSum, root, communicator, handle);
    }
    return Api().ncclBroadcast(from, to, count, type, root, communicator, handle);
  }

  std::shared_ptr<Rank> rank_;
  CollectiveSpec spec_;
};

class NcclCommunicator final : public gpu::Communicator {
 public:
  NcclCommunicator(const std::vector<ncclComm_t>& communicators, double timeout_seconds) {
    for (int rank = 0; rank < std::ssize(communicators); ++rank) {
      if (communicators[rank] != nullptr)
        ranks_[rank] = std::make_shared<Rank>(communicators[rank], timeout_seconds);
    }
  }

  // With no work queued, aborting only releases. Unlike destroying, it waits for no other rank.
  ~NcclCommunicator() override {
    Abort();
    const auto deadline = Clock::now() + kReleasePatience;
    for (const std::future<void>& end : ends_) end.wait_until(deadline);
  }

  absl::Status AwaitConnection() {
    for (const std::shared_ptr<Rank>& rank : ranks_ | std::views::values) {
      BELFRY_RETURN_IF_ERROR(rank->AwaitReady("NCCL had not connected the devices"));
    }
    return absl::OkStatus();
  }

  std::string library() const override {
    int version = 0;
    Api().ncclGetVersion(&version);
    return absl::StrCat("NCCL ", version);
  }

  gpu::ProgramOr Plan(const CollectiveSpec& spec, int rank) override {
    return std::make_unique<RankProgram>(ranks_.at(rank), spec);
  }

  absl::Status Check() override {
    for (const std::shared_ptr<Rank>& rank : ranks_ | std::views::values) {
      const absl::Status status = rank->IsReady().status();
      if (!absl::IsCancelled(status)) BELFRY_RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

  // ncclCommAbort ends the kernels at once, but returns only when the graphs that captured them are
  // gone. So each rank's runs on a thread of its own.
  void Abort() override {
    std::call_once(aborting_, [this] {
      for (const std::shared_ptr<Rank>& rank : ranks_ | std::views::values) {
        std::packaged_task<void()> abort(
            [communicator = rank->TakeForAbort()] { Api().ncclCommAbort(communicator); });
        ends_.push_back(abort.get_future());
        std::thread(std::move(abort)).detach();
      }
    });
  }

 private:
  std::map<int, std::shared_ptr<Rank>> ranks_;  // This process's.
  std::once_flag aborting_;
  std::vector<std::future<void>> ends_;
};

// The first process opens a meeting place, whose address travels over the network.
absl::Status BeginToJoin(std::span<const int> gpus, Network* network,
                         std::vector<ncclComm_t>& communicators) {
  ncclUniqueId id{};
  if (network == nullptr || network->rank() == 0) {
    BELFRY_RETURN_IF_ERROR(CheckNccl(Api().ncclGetUniqueId(&id)));
  }
  if (network != nullptr) {
    BELFRY_RETURN_IF_ERROR(network->Broadcast(std::as_writable_bytes(std::span(&id, 1)), 0));
  }
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  const int size = static_cast<int>(gpus.size());
  const auto join = [&](int rank) -> absl::Status {
    BELFRY_ASSIGN_OR_RETURN(const Context* const context, Context::Of(gpus[rank]));
    BELFRY_RETURN_IF_ERROR(context->Enter());
    return CheckNccl(Api().ncclCommInitRankConfig(&communicators[rank], size, id, rank, &config));
  };
  BELFRY_RETURN_IF_ERROR(CheckNccl(Api().ncclGroupStart()));
  absl::Status status;
  for (int rank = 0; rank < size && status.ok(); ++rank) {
    if (gpus[rank] != gpu::kRemoteGpu) status = join(rank);
  }
  status.Update(CheckNccl(Api().ncclGroupEnd()));
  return status;
}

}  // namespace

absl::Status LoadNccl() { return Load<NcclApi>().status(); }

absl::StatusOr<std::unique_ptr<gpu::Communicator>> ConnectWithNccl(std::span<const int> gpus,
                                                                   Network* network,
                                                                   double timeout_seconds) {
  BELFRY_RETURN_IF_ERROR(LoadNccl());
  std::vector<ncclComm_t> communicators(gpus.size());
  const absl::Status begun = BeginToJoin(gpus, network, communicators);
  // After a failure, it aborts those that were made.
  auto communicator = std::make_unique<NcclCommunicator>(communicators, timeout_seconds);
  BELFRY_RETURN_IF_ERROR(begun);
  BELFRY_RETURN_IF_ERROR(communicator->AwaitConnection());
  return communicator;
}

}  // namespace belfry::internal::cuda
