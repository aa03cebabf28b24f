// What the GPU backend needs of CUDA and its libraries. backends/cuda implements it for real cards,
// and backends/simulated on the host, so that all above it is tested without a GPU.
#ifndef BELFRY_BACKENDS_GPU_DRIVER_H_
#define BELFRY_BACKENDS_GPU_DRIVER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "belfry/backends/gpu/kernel_code.h"
#include "belfry/backends/gpu/verdicts.h"
#include "belfry/ops/geometry.h"
#include "belfry/runtime/cluster/network.h"
#include "belfry/runtime/device/device.h"
#include "belfry/runtime/session.h"

namespace belfry::internal::gpu {

// The driver's side of an Event. As in CUDA, waiting for one that was never recorded waits for
// nothing.
class DriverEvent {
 public:
  virtual ~DriverEvent() = default;
  virtual absl::StatusOr<bool> IsPassed() = 0;
};

// The driver's side of a Stream. Memory of the host must be pinned while it captures.
class DriverStream {
 public:
  virtual ~DriverStream() = default;

  virtual absl::Status Copy(void* to, const void* from, int64_t bytes) = 0;
  virtual absl::Status Fill(void* to, uint8_t byte, int64_t bytes) = 0;
  virtual absl::Status Record(DriverEvent& event) = 0;
  virtual absl::Status Wait(DriverEvent& event) = 0;
  // Fails if queued work has.
  virtual absl::StatusOr<bool> IsDone() = 0;
  virtual absl::StatusOr<std::unique_ptr<Recording>> Capture(
      absl::FunctionRef<absl::Status()> issue) = 0;
  // Waits for what `issue` queues, and gives its seconds by the card's clock.
  virtual absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> issue) = 0;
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

  virtual absl::Status Launch(DriverStream& stream, std::span<const Operand> operands) = 0;
  // A product takes so many bytes, aligned to 256, as its last operand.
  virtual std::optional<int64_t> workspace_bytes() const { return std::nullopt; }
};
using ProgramOr = absl::StatusOr<std::unique_ptr<Program>>;

struct Convolution {
  ConvPass pass;
  ConvGeometry geometry;  // With the filter as [out, rows, columns, in / groups].
};

// A call of cuDNN or cuBLASLt. It takes the two operands, the result and, with an epilogue, the
// bias, which is stored as the result is.
struct Product {
  // All matrices are column-major, as in BLAS, so the bias runs along m.
  std::variant<Convolution, MatMulGeometry> shape;
  Storage operands = Storage::kF32;
  Storage result = Storage::kF32;  // Of a convolution, the same.
  bool tf32 = false;
  std::optional<Epilogue> epilogue;
};

// One of a library's ways to compute a product.
struct Engine {
  std::string name;                  // With the library's version.
  std::function<ProgramOr()> build;  // Unimplemented if it turns out not to suit.
};

inline absl::Status OutOfMemory(int64_t bytes, int64_t free_bytes) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "out of memory for ", bytes >> 20, " MiB: the card has ", free_bytes >> 20, " free"));
}

// As in "the device was not done after 300 seconds".
inline absl::Status TimedOut(std::string_view what, double seconds) {
  return absl::DeadlineExceededError(
      absl::StrCat(what, " after ", seconds, " seconds; gpu.timeout_seconds sets that limit"));
}

// One logical device's hold on a card. It outlives all that it makes.
class Gpu {
 public:
  // Without verdicts it checks nothing, which only tests may ask for.
  Gpu(const GpuOptions& options, std::shared_ptr<Verdicts> verdicts)
      : options_(options), verdicts_(std::move(verdicts)) {}
  virtual ~Gpu() = default;

  const GpuOptions& options() const { return options_; }
  // Of this card with this driver.
  Verdicts* verdicts() const { return verdicts_.get(); }
  // Tells the card and its driver from any other.
  virtual std::string identity() const = 0;

  virtual absl::StatusOr<Buffer> Allocate(int64_t bytes) = 0;
  virtual std::optional<int64_t> FreeBytes() = 0;
  // Kernels can write to it too.
  virtual absl::StatusOr<Buffer> AllocatePinned(int64_t bytes) = 0;
  virtual absl::StatusOr<std::unique_ptr<DriverStream>> NewStream() = 0;
  virtual absl::StatusOr<std::unique_ptr<DriverEvent>> NewEvent() = 0;

  // Thread-safe.
  virtual ProgramOr Compile(const KernelCode& code) = 0;
  virtual std::string compiler() const = 0;  // With its version.
  virtual bool has_bfloat16() const = 0;
  // Those that the options allow, best first by the library's guess.
  virtual absl::StatusOr<std::vector<Engine>> ListEngines(const Product& product) = 0;

  // Its work may never end, so nothing that would wait for that may be released.
  virtual void Abandon() = 0;

 private:
  GpuOptions options_;
  std::shared_ptr<Verdicts> verdicts_;
};

// Among different cards. Thread-safe.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual std::string library() const = 0;  // With its version.
  // Takes all inputs and then all outputs, with no bytes for those that a route lets a rank omit.
  // The ranks meet in their streams, where all must have captured the call, or none. With
  // `spec.bfloat16_wire`, the operands hold bfloat16.
  virtual ProgramOr Plan(const CollectiveSpec& spec, int rank) = 0;
  // Of errors that no call returned.
  virtual absl::Status Check() = 0;
  // Soon ends the queued work that waits for another rank.
  virtual void Abort() = 0;
};

inline constexpr int kRemoteGpu = -1;

class Driver {
 public:
  virtual ~Driver() = default;

  virtual int CountGpus() const = 0;
  virtual absl::StatusOr<std::unique_ptr<Gpu>> Open(int index, const GpuOptions& options) = 0;
  // By rank. With a network, all processes call it, and have kRemoteGpu for the others' ranks.
  virtual absl::StatusOr<std::unique_ptr<Communicator>> Connect(std::span<const int> gpus,
                                                                Network* network,
                                                                double timeout_seconds) = 0;
};

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_DRIVER_H_
