// What a backend gives the runtime. A device may have memory of its own and may run its work later;
// transfers, arenas and all ordering are planned above this interface.
#ifndef BELFRY_RUNTIME_DEVICE_H_
#define BELFRY_RUNTIME_DEVICE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/device_name.h"
#include "belfry/graph/attrs.h"
#include "belfry/runtime/kernel.h"
#include "belfry/runtime/loop_program.h"
#include "belfry/runtime/threads.h"

namespace belfry::internal {

// Device memory, aligned to 64 bytes.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

// A point in a stream.
class Event {
 public:
  virtual ~Event() = default;
  // Blocks the calling thread until the stream has passed the latest Record().
  virtual absl::Status Synchronize() = 0;
};

// Work that was captured, with its addresses and arguments frozen.
class Recording {
 public:
  virtual ~Recording() = default;
  // Queues it on the stream that captured it.
  virtual absl::Status Replay() = 0;
};

// A device that queues its work has a stream for each. Others have one for all.
enum class StreamUse { kCompute, kInput, kCommunication };

// Runs its work in order. One thread at a time calls it. Whatever a call points to stays valid
// until the next Synchronize(), which also reports the errors of deferred work.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual absl::Status Launch(Kernel& kernel, KernelArgs args) = 0;
  // Either side may be host memory or a peer's.
  virtual absl::Status Copy(void* to, const void* from, int64_t bytes) = 0;
  virtual absl::Status Fill(void* to, uint8_t byte, int64_t bytes) = 0;
  // Only with an event of its own device.
  virtual absl::Status Record(Event& event) = 0;
  // Holds back later work until the event's latest Record(), which has been called, has passed.
  virtual absl::Status Wait(Event& event) = 0;
  virtual absl::Status Synchronize() = 0;

  // Keeps, and does not run, what `issue` gives this stream and those that wait for it; it must
  // then wait for them. Null, without a call of `issue`, if the stream does not replay.
  virtual absl::StatusOr<std::unique_ptr<Recording>> Capture(
      absl::FunctionRef<absl::Status()> /*issue*/) {
    return nullptr;
  }
};

// One node, with all sizes known. `attrs` outlives the kernel.
struct OpSpec {
  std::string_view op;
  std::vector<TensorType> inputs;  // A shape input's pointer will be null.
  const Attrs& attrs;
  TensorType output;
  bool allows_bfloat16 = false;  // Whether a product may round its two operands.
};

class Device {
 public:
  virtual ~Device() = default;

  // Such devices read each other's memory, feeds and constants in place. All others queue their
  // work.
  virtual bool shares_host_memory() const = 0;
  virtual bool has_bfloat16() const = 0;
  // For the thread that drives its stream.
  virtual Seat seat() const = 0;
  virtual Stream& stream(StreamUse use) = 0;
  Stream& stream() { return stream(StreamUse::kCompute); }

  virtual absl::StatusOr<Buffer> Allocate(int64_t bytes) = 0;
  // Host memory that a stream can copy to and from while the caller goes on.
  virtual absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) { return Allocate(bytes); }
  // Null if the stream's work is done by the time each call returns.
  virtual absl::StatusOr<std::unique_ptr<Event>> CreateEvent() = 0;
  virtual absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const OpSpec& spec) = 0;
  virtual absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const LoopProgram& program) = 0;
};

// A bucket of tensors, each summed over the ranks in a fixed order, or taken from `root`.
struct CollectiveSpec {
  std::vector<TensorType> tensors;
  int root = -1;               // Negative for a sum.
  bool bfloat16_wire = false;  // Whether f32 terms travel between processes as bfloat16.
};

// Communication among a fixed list of devices. Every rank runs its kernels in the same order.
class Collective {
 public:
  virtual ~Collective() = default;

  // Its inputs and outputs are the rank's own tensors. It may block until all ranks have come.
  virtual absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const CollectiveSpec& spec,
                                                               int rank) = 0;
  // From any thread, when a run has failed: kernels stop waiting. It is then of no more use.
  virtual void Abort() = 0;
};

class Network;

class Backend {
 public:
  virtual ~Backend() = default;

  // `all` is sorted and names every device that the graph uses so far. An absent device is an
  // error.
  virtual absl::StatusOr<std::unique_ptr<Device>> Open(const DeviceName& name,
                                                       const DeviceList& all) = 0;
  // A device that computes in host memory on the calling thread, for folding constants.
  virtual std::unique_ptr<Device> OpenHost() = 0;
  // Null has each rank fetch the others' tensors and add them up itself, with the same result.
  virtual std::unique_ptr<Collective> CreateCollective(std::span<Device* const> ranks) = 0;
  // Among the devices of several processes, of which every one calls this. `ranks` is null where
  // another holds the rank. Null, in all alike, leaves the work to the network.
  virtual std::unique_ptr<Collective> JoinCollective(std::span<Device* const> /*ranks*/,
                                                     Network& /*network*/) {
    return nullptr;
  }
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_DEVICE_H_
