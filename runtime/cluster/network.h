// What the runtime needs of MPI. backends/mpi implements it.
#ifndef BELFRY_RUNTIME_CLUSTER_NETWORK_H_
#define BELFRY_RUNTIME_CLUSTER_NETWORK_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/runtime/device/device.h"

namespace belfry::internal {

inline constexpr int kEveryProcess = -1;

// A sum of terms that several processes hold, or with one term a copy.
struct ExchangeSpec {
  std::vector<TensorType> tensors;  // Of a sum, all of one float dtype.
  std::vector<int> senders;         // The process of each term.
  int receiver = kEveryProcess;     // A sum goes to all.
  bool is_ordered = true;           // Whether the terms must be added from first to last.
  bool bfloat16_wire = false;
};

// A collective in two halves, so that the processes compute while it travels. Every process that it
// involves must begin its exchanges in one order.
class Exchange : public Collective {
 public:
  // For CreateKernel(), in a process that holds no term.
  static constexpr int kNoTerm = -1;

  // CreateKernel(spec, term) gives a kernel that hands over that term and returns at once. The
  // exchange begins when all of this process's have run. This one waits for its end, and then
  // writes the tensors, if the process receives them.
  virtual std::unique_ptr<Kernel> CreateReceiver() = 0;
};

// All processes make the same calls in the same order, each from one thread at a time. No call
// waits past the time-out; after any failure, all fail.
class Network {
 public:
  virtual ~Network() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // Whether that process runs on this host, and sees the same GPUs.
  virtual bool SharesGpusWith(int process) const = 0;
  // The payload that exchanges have sent from this process.
  virtual int64_t bytes_sent() const = 0;
  virtual void SetTimeout(double seconds) = 0;

  // `all` has room for each process's bytes, of which all give as many.
  virtual absl::Status AllGather(std::span<const std::byte> own, std::span<std::byte> all) = 0;
  virtual absl::Status Broadcast(std::span<std::byte> bytes, int root) = 0;
  virtual absl::StatusOr<std::unique_ptr<Exchange>> CreateExchange(ExchangeSpec spec) = 0;
  // The last call.
  virtual absl::Status Close() = 0;
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_CLUSTER_NETWORK_H_
