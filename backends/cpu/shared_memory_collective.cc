#include "belfry/backends/cpu/shared_memory_collective.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "belfry/backends/cpu/products/blocking.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kChunk = 2048;  // Elements that stay in the first cache while they are summed.

class SharedMemoryCollective final : public Collective {
 public:
  explicit SharedMemoryCollective(int ranks) : args_(ranks), targets_(ranks) {}

  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const CollectiveSpec& spec,
                                                       int rank) override {
    return std::make_unique<RankKernel>(*this, spec, rank);
  }

  void Abort() override {
    aborted_ = true;
    arrivals_.Advance(2 * ranks());
  }

 private:
  class RankKernel final : public Kernel {
   public:
    RankKernel(SharedMemoryCollective& group, CollectiveSpec spec, int rank)
        : group_(group), spec_(std::move(spec)), rank_(rank) {}

    absl::Status Run(const KernelArgs& args) override { return group_.Run(spec_, rank_, args); }

   private:
    SharedMemoryCollective& group_;
    CollectiveSpec spec_;
    int rank_;
  };

  int ranks() const { return static_cast<int>(args_.size()); }

  // Waits for all ranks. False if the run has failed.
  bool Barrier(int rank, bool spin) {
    if (aborted_) return false;
    arrivals_.Advance();
    arrivals_.WaitFor(targets_[rank] += ranks(), spin);
    return !aborted_;
  }

  absl::Status Run(const CollectiveSpec& spec, int rank, const KernelArgs& args) {
    const bool spin = args.pool->binding(0).alone;
    if (!aborted_) args_[rank] = args;
    if (!Barrier(rank, spin)) return absl::CancelledError("another device failed");
    for (int tensor = 0; tensor < std::ssize(spec.tensors); ++tensor) {
      const Range own = Share(rank, ranks(), spec.tensors[tensor].shape.num_elements());
      args.pool->ParallelFor(DivideUp(own.size(), kChunk), [&](int64_t index, int /*thread*/) {
        const Range chunk = Piece(index, kChunk, own.size());
        VisitDType(spec.tensors[tensor].dtype, [&]<typename T>(T) {
          Combine<T>(tensor, spec.routes[tensor].root, own.begin + chunk.begin, chunk.size());
        });
      });
    }
    return Barrier(rank, spin) ? absl::OkStatus() : absl::CancelledError("another device failed");
  }

  template <typename T>
  void Combine(int tensor, int root, int64_t first, int64_t count) const {
    T* const result = args_[0].output<T>(tensor) + first;
    std::copy_n(args_[std::max(root, 0)].input<T>(tensor) + first, count, result);
    for (int rank = 1; root < 0 && rank < ranks(); ++rank) {
      const T* const term = args_[rank].input<T>(tensor) + first;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) result[i] += term[i];
    }
    for (int rank = 1; rank < ranks(); ++rank)
      std::copy_n(result, count, args_[rank].output<T>(tensor) + first);
  }

  std::vector<KernelArgs> args_;
  std::vector<Progress::Count> targets_;  // The arrivals that each rank last waited for.
  Progress arrivals_;
  std::atomic<bool> aborted_ = false;
};

}  // namespace

std::unique_ptr<Collective> NewSharedMemoryCollective(int ranks) {
  return std::make_unique<SharedMemoryCollective>(ranks);
}

}  // namespace belfry::internal::cpu
