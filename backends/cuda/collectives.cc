#include "belfry/backends/cuda/collectives.h"

#include <nccl.h>

#include <atomic>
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

constexpr std::chrono::seconds kLaunchPatience(30);
constexpr std::chrono::seconds kReleasePatience(10);

struct NcclApi : Library {
  NcclApi() : Library("libnccl.so.2", BELFRY_CUDA_LIBRARIES) {}

  BELFRY_IMPORT(ncclAllReduce);
  BELFRY_IMPORT(ncclBroadcast);
  BELFRY_IMPORT(ncclCommAbort);
  BELFRY_IMPORT(ncclCommGetAsyncError);
  BELFRY_IMPORT(ncclCommInitAll);
  BELFRY_IMPORT(ncclCommInitRank);
  BELFRY_IMPORT(ncclGetErrorString);
  BELFRY_IMPORT(ncclGetUniqueId);
  BELFRY_IMPORT(ncclGroupEnd);
  BELFRY_IMPORT(ncclGroupStart);
};

const NcclApi& Api() { return Loaded<NcclApi>(); }

absl::Status CheckNccl(ncclResult_t result) {
  if (result == ncclSuccess) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("NCCL: ", Api().ncclGetErrorString(result)));
}

ncclDataType_t TypeOf(DType dtype) {
  if (IsFloat(dtype)) return dtype == kF32 ? ncclFloat32 : ncclFloat64;
  return dtype == kU8 ? ncclUint8 : dtype == kI32 ? ncclInt32 : ncclInt64;
}

struct Rank {
  ncclComm_t communicator;
  std::timed_mutex in_use;
  std::atomic<bool> is_aborted = false;
};

class RankProgram final : public gpu::Program {
 public:
  RankProgram(std::shared_ptr<Rank> rank, CollectiveSpec spec)
      : rank_(std::move(rank)), spec_(std::move(spec)) {}

  absl::Status Launch(gpu::Queue& queue, std::span<const gpu::Operand> operands) override {
    BELFRY_ASSIGN_OR_RETURN(CUstream stream, EnterStream(queue));
    const std::lock_guard lock(rank_->in_use);
    if (rank_->is_aborted) return absl::CancelledError("another device failed");
    BELFRY_RETURN_IF_ERROR(CheckNccl(Api().ncclGroupStart()));
    absl::Status status;
    for (size_t i = 0; i < spec_.tensors.size() && status.ok(); ++i) {
      void* const from = operands[i].address;
      void* const to = operands[spec_.tensors.size() + i].address;
      const int64_t count = spec_.tensors[i].shape.num_elements();
      const ncclDataType_t type =
          spec_.bfloat16_wire ? ncclBfloat16 : TypeOf(spec_.tensors[i].dtype);
      status = CheckNccl(spec_.root < 0 ? Api().ncclAllReduce(from, to, count, type, ncclSum,
                                                              rank_->communicator, stream)
                                        : Api().ncclBroadcast(from, to, count, type, spec_.root,
                                                              rank_->communicator, stream));
    }
    status.Update(CheckNccl(Api().ncclGroupEnd()));
    return status;
  }

 private:
  std::shared_ptr<Rank> rank_;
  CollectiveSpec spec_;
};

class NcclCommunicator final : public gpu::Communicator {
 public:
  explicit NcclCommunicator(const std::vector<ncclComm_t>& communicators) {
    for (int rank = 0; rank < std::ssize(communicators); ++rank) {
      if (communicators[rank] != nullptr)
        ranks_[rank] = std::make_shared<Rank>(communicators[rank]);
    }
  }

  // With no work queued, aborting only releases. Unlike destroying, it waits for no other rank.
  ~NcclCommunicator() override {
    Abort();
    const auto deadline = std::chrono::steady_clock::now() + kReleasePatience;
    for (const std::future<void>& end : ends_) end.wait_until(deadline);
  }

  gpu::ProgramOr Plan(const CollectiveSpec& spec, int rank) override {
    return std::make_unique<RankProgram>(ranks_.at(rank), spec);
  }

  absl::Status Check() override {
    for (const std::shared_ptr<Rank>& rank : ranks_ | std::views::values) {
      const std::unique_lock lock(rank->in_use, std::try_to_lock);
      if (!lock || rank->is_aborted) continue;
      ncclResult_t state = ncclSuccess;
      BELFRY_RETURN_IF_ERROR(CheckNccl(Api().ncclCommGetAsyncError(rank->communicator, &state)));
      if (state != ncclInProgress) BELFRY_RETURN_IF_ERROR(CheckNccl(state));
    }
    return absl::OkStatus();
  }

  // ncclCommAbort ends the kernels at once, but returns only when the graphs that captured them are
  // gone. So each rank's runs on a thread of its own.
  void Abort() override {
    std::call_once(aborting_, [this] {
      for (const std::shared_ptr<Rank>& rank : ranks_ | std::views::values) {
        rank->is_aborted = true;
        std::packaged_task<void()> abort([rank] {
          // A launch that takes longer is waiting for another rank, and needs the abort.
          if (rank->in_use.try_lock_for(kLaunchPatience)) rank->in_use.unlock();
          Api().ncclCommAbort(rank->communicator);
        });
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

// Rank 0's process opens a meeting place, whose address travels over the network.
absl::Status JoinAcrossProcesses(std::span<const int> cards, Network& network,
                                 std::vector<ncclComm_t>& communicators) {
  ncclUniqueId id{};
  if (network.rank() == 0) BELFRY_RETURN_IF_ERROR(CheckNccl(Api().ncclGetUniqueId(&id)));
  BELFRY_RETURN_IF_ERROR(network.Broadcast(std::as_writable_bytes(std::span(&id, 1)), 0));
  const int size = static_cast<int>(cards.size());
  const auto join = [&](int rank) -> absl::Status {
    BELFRY_ASSIGN_OR_RETURN(const Context* const context, Context::Of(cards[rank]));
    BELFRY_RETURN_IF_ERROR(context->Enter());
    return CheckNccl(Api().ncclCommInitRank(&communicators[rank], size, id, rank));
  };
  BELFRY_RETURN_IF_ERROR(CheckNccl(Api().ncclGroupStart()));
  absl::Status status;
  for (int rank = 0; rank < size && status.ok(); ++rank) {
    if (cards[rank] != gpu::kRemoteCard) status = join(rank);
  }
  status.Update(CheckNccl(Api().ncclGroupEnd()));
  return status;
}

}  // namespace

absl::Status LoadNccl() { return Load<NcclApi>().status(); }

absl::StatusOr<std::unique_ptr<gpu::Communicator>> ConnectWithNccl(std::span<const int> cards,
                                                                   Network* network) {
  BELFRY_RETURN_IF_ERROR(LoadNccl());
  std::vector<ncclComm_t> communicators(cards.size());
  BELFRY_RETURN_IF_ERROR(network != nullptr ? JoinAcrossProcesses(cards, *network, communicators)
                                            : CheckNccl(Api().ncclCommInitAll(
                                                  communicators.data(),
                                                  static_cast<int>(cards.size()), cards.data())));
  return std::make_unique<NcclCommunicator>(communicators);
}

}  // namespace belfry::internal::cuda
