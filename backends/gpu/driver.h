// What the GPU backend needs of CUDA and its libraries. backends/cuda implements it for real cards,
// and backends/simulated on the host, so that all above it is tested without a GPU.
#ifndef BELFRY_BACKENDS_GPU_DRIVER_H_
#define BELFRY_BACKENDS_GPU_DRIVER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "belfry/ops/geometry.h"
#include "belfry/runtime/device.h"
#include "belfry/runtime/network.h"

namespace belfry::internal::gpu {

// As CUDA's event: waiting for one that was never recorded waits for nothing.
class Marker {
 public:
  virtual ~Marker() = default;
  virtual absl::StatusOr<bool> IsPassed() = 0;
};

// As CUDA's stream. Memory of the host must be pinned while it captures.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual absl::Status Copy(void* to, const void* from, int64_t bytes) = 0;
  virtual absl::Status Fill(void* to, uint8_t byte, int64_t bytes) = 0;
  virtual absl::Status Record(Marker& marker) = 0;
  virtual absl::Status Wait(Marker& marker) = 0;
  // Fails if queued work has.
  virtual absl::StatusOr<bool> IsDone() = 0;
  virtual absl::StatusOr<std::unique_ptr<Recording>> Capture(
      absl::FunctionRef<absl::Status()> issue) = 0;
};

struct Operand {
  void* address;
  int64_t bytes;
  bool is_written;
};

// A kernel or a library's call, with all but its addresses fixed.
class Program {
 public:
  virtual ~Program() = default;

  virtual absl::Status Launch(Queue& queue, std::span<const Operand> operands) = 0;
  // A library's call takes so many bytes, aligned to 256, as its last operand.
  virtual int64_t workspace_bytes() const { return 0; }
};
using ProgramOr = absl::StatusOr<std::unique_ptr<Program>>;

// A struct of the kind that device/elements.h describes.
struct KernelCode {
  std::string source;  // Defines the type Body, within the namespace of device/.
  std::string body;    // Its bytes.
  std::function<void(void* const* operands, uint32_t thread)> on_host;  // Does the same.
  int64_t threads = 0;
  int operands = 0;
};

inline absl::Status OutOfMemory(int64_t bytes, int64_t free_bytes) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "out of memory for ", bytes >> 20, " MiB: the card has ", free_bytes >> 20, " free"));
}

// One logical device's hold on a card. It outlives all that it makes.
class Card {
 public:
  virtual ~Card() = default;

  virtual absl::StatusOr<Buffer> Allocate(int64_t bytes) = 0;
  // Kernels can write to it too.
  virtual absl::StatusOr<Buffer> AllocatePinned(int64_t bytes) = 0;
  virtual absl::StatusOr<std::unique_ptr<Queue>> NewQueue() = 0;
  virtual absl::StatusOr<std::unique_ptr<Marker>> NewMarker() = 0;

  virtual ProgramOr Compile(KernelCode code) = 0;
  virtual bool has_bfloat16() const = 0;
  // With the filter as [out, rows, columns, in / groups]. Takes the pass's two operands and its
  // result, all three stored alike. Unimplemented if no engine suits.
  virtual ProgramOr PlanConvolution(ConvPass pass, const ConvGeometry& conv, Storage storage) = 0;
  // With all matrices column-major, as in BLAS. Takes a, b and c, which is always f32.
  // Unimplemented likewise.
  virtual ProgramOr PlanProduct(const MatMulGeometry& product, Storage storage) = 0;

  // Its work may never end, so nothing that would wait for that may be released.
  virtual void Abandon() = 0;
};

// Among different cards. Thread-safe.
class Communicator {
 public:
  virtual ~Communicator() = default;

  // Takes all inputs and then all outputs. The ranks meet in their queues. With
  // `spec.bfloat16_wire`, the operands hold bfloat16.
  virtual ProgramOr Plan(const CollectiveSpec& spec, int rank) = 0;
  // Of errors that no call returned.
  virtual absl::Status Check() = 0;
  // Soon ends the queued work that waits for another rank.
  virtual void Abort() = 0;
};

inline constexpr int kRemoteCard = -1;

class Driver {
 public:
  virtual ~Driver() = default;

  virtual int CountCards() const = 0;
  virtual absl::StatusOr<std::unique_ptr<Card>> Open(int index) = 0;
  // By rank. With a network, all processes call it, and have kRemoteCard for the others' ranks.
  virtual absl::StatusOr<std::unique_ptr<Communicator>> Connect(std::span<const int> cards,
                                                                Network* network) = 0;
};

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_DRIVER_H_
