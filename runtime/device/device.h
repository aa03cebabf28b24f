// What a backend gives the runtime. A device may have memory of its own and may run its work later;
// transfers, arenas and all ordering are planned above this interface.
#ifndef BELFRY_RUNTIME_DEVICE_DEVICE_H_
#define BELFRY_RUNTIME_DEVICE_DEVICE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/device_name.h"
#include "belfry/graph/attrs.h"
#include "belfry/runtime/device/kernel.h"
#include "belfry/runtime/device/loop_program.h"
#include "belfry/runtime/device/threads.h"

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

// What a product does to its sums before it stores them: it adds a bias along the last axis, and
// may then apply a leaky ReLU.
struct Epilogue {
  std::optional<float> slope;  // 0 for a plain ReLU.
};

// Which engine won when a library's were timed, by problem. Checkpoints keep them.
using EngineChoices = std::map<std::string, double>;

// One node, with all sizes known. `attrs` outlives the kernel.
struct OpSpec {
  std::string_view op;
  std::vector<TensorType> inputs;  // A shape input's pointer will be null.
  const Attrs& attrs;
  TensorType output;             // Of a composite, the first.
  bool allows_bfloat16 = false;  // Whether a product may round its two operands.
  // Whether many products of the run have the same second operand, as a recurrence's steps do.
  bool shares_weights = false;

  // The rest are for GPUs.
  bool allows_tf32 = false;
  std::optional<Epilogue> epilogue;  // Its bias is a further input, after those above.
  Storages storages;
  EngineChoices* engine_choices = nullptr;
};

class Device {
 public:
  virtual ~Device() = default;

  // Such devices read each other's memory, feeds and constants in place. All others queue their
  // work.
  virtual bool shares_host_memory() const = 0;
  virtual bool has_bfloat16() const = 0;
  // For the thread that drives its stream.
  virtual CoreBinding binding() const = 0;
  virtual Stream& stream(StreamUse use) = 0;
  Stream& stream() { return stream(StreamUse::kCompute); }

  virtual absl::StatusOr<Buffer> Allocate(int64_t bytes) = 0;
  // About how much more it can allocate, if it knows. Devices in host memory tell of the same
  // bytes.
  virtual std::optional<int64_t> FreeBytes() = 0;
  // Host memory that a stream can copy to and from while the caller goes on.
  virtual absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) { return Allocate(bytes); }
  // Null if the stream's work is done by the time each call returns.
  virtual absl::StatusOr<std::unique_ptr<Event>> CreateEvent() = 0;
  virtual absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const OpSpec& spec) = 0;
  virtual absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const LoopProgram& program) = 0;

  struct MergedKernel {
    std::shared_ptr<Kernel> kernel;
    int inputs;
    int outputs;
  };
  // One launch for kernels that can merge and do not depend on each other. It takes the inputs of
  // all in their order, and likewise the outputs.
  virtual std::unique_ptr<Kernel> Merge(std::span<MergedKernel> /*parts*/) { return nullptr; }
};

// How one tensor of a collective travels. Sums have a fixed order.
struct Route {
  enum class Kind {
    kAllReduce,
    kReduce,     // The sum goes to the root alone. The other ranks' outputs hold nothing.
    kBroadcast,  // Every rank gets the root's input.
    kShare,      // Likewise, but the root's output holds nothing, and the others have no input.
  };

  Kind kind = Kind::kAllReduce;
  int root = -1;

  bool is_sum() const { return kind == Kind::kAllReduce || kind == Kind::kReduce; }
  bool Sends(int rank) const { return is_sum() || rank == root; }
  bool Receives(int rank) const {
    return kind == Kind::kReduce ? rank == root : kind != Kind::kShare || rank != root;
  }
};

// A bucket of tensors.
struct CollectiveSpec {
  std::vector<TensorType> tensors;
  std::vector<Route> routes;   // One for each.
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
  // Likewise when a capture has failed, before which nothing has run.
  virtual void AbortCapture() {}
};

class Network;

class Backend {
 public:
  virtual ~Backend() = default;

  // `all` is sorted and names every device that the graph uses so far. An absent device is an
  // error.
  virtual absl::StatusOr<std::unique_ptr<Device>> Open(const DeviceName& name,
                                                       const DeviceList& all) = 0;
  // Whether such a device, here or in another process, has a kernel for the composite. That takes
  // float32 tensors which are not empty, and gives all the results.
  virtual bool HasKernel(const DeviceName& name, std::string_view composite) const = 0;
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

#endif  // BELFRY_RUNTIME_DEVICE_DEVICE_H_
