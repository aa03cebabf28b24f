// Holds the values of a graph's variables on their devices, and runs parts of the graph.
#ifndef BELFRY_RUNTIME_SESSION_H_
#define BELFRY_RUNTIME_SESSION_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"
#include "belfry/graph/graph.h"
#include "belfry/runtime/profile.h"

namespace belfry {
class Cluster;

namespace internal {
class Backend;
}  // namespace internal

// Switches for finding faults. None of them changes a result's bits on a CPU. On a GPU folding
// does, as the CPU rounds some functions otherwise, and so does fusing in bfloat16.
struct PlanOptions {
  bool merge_duplicates = true;
  bool fold_constants = true;
  bool fuse = true;
  bool reuse_memory = true;
  bool verify = false;         // Checks the plan after each pass.
  bool poison_memory = false;  // Fills the arenas with NaN before each run.
  // By name, as in "fuse-loops". docs/architecture.md says which a plan can do without.
  std::vector<std::string> skipped_passes;
};

struct GpuOptions {
  // Whether convolutions and matrix products may round their operands to TF32's ten bits. By
  // default only convolutions do, and a resumed run keeps what it had.
  std::optional<bool> tf32;
  // Leaves out the convolution engines whose bits differ from run to run.
  bool deterministic = true;
  // Replays a warm run as CUDA graphs.
  bool graphs = true;
  // gpu:i is on the card i / devices_per_card, with its own memory and streams.
  int devices_per_card = 1;
  // A device that takes longer over its part of a run fails it.
  double timeout_seconds = 300;
  // Times the libraries' engines for each product, in place of taking their first guess.
  bool autotune = false;
};

// Of the operands of float32 convolutions and matrix products. Their sums, and all variables,
// statistics and losses, stay float32.
enum class Precision {
  kFloat32,
  // Where a device gains by it. One that lacks the instructions says so and stays in float32.
  kBFloat16,
  // Rounds every such operand and computes in float32: a model's numerics, on any machine.
  kEmulatedBFloat16,
};

// How the processes of a Cluster work together.
struct MpiOptions {
  enum class Reduction {
    kAuto,     // kLibrary on GPUs, and kOrdered elsewhere.
    kOrdered,  // In the order of the towers, which gives the bits of one process.
    kLibrary,  // MPI's own, or NCCL's on GPUs.
  };

  Reduction reduction = Reduction::kAuto;
  // Sends gradients as bfloat16.
  bool bfloat16_wire = false;
  // A process that waits longer for another fails, and so ends the job.
  double timeout_seconds = 600;
};

struct SessionOptions {
  // Of initial values and random ops.
  uint64_t seed = 0;
  // 0 divides the available cores among the graph's CPU devices.
  int threads_per_device = 0;
  // The least recently used plan makes room for a new one.
  int max_plans = 32;
  PlanOptions plan;
  GpuOptions gpu;
  Precision precision = Precision::kFloat32;
  // Spreads the graph's devices over these processes. It must outlive the session.
  const Cluster* cluster = nullptr;
  MpiOptions mpi;
  // The most memory that a run's temporaries may take on each device, or 0 for what the device has.
  // To fit, a plan computes some values again in place of keeping them, which changes no bit.
  double memory_mib = 0;
};

struct Feed {
  Output node;  // Any node: what it depends on is then not needed.
  Tensor value;
  // Whether the value is u8 pixels for an f32 node, whose device maps them to [-1, 1].
  bool is_pixels = false;
};

struct RunRequest {
  std::vector<Output> fetches;
  std::vector<Operation> targets;
  std::vector<Feed> feeds;
  // Random ops draw the same again at the same count. By default the session counts the runs that
  // give none.
  std::optional<int64_t> run_count;
  // Computes in float32 whatever the session's precision, as scores and predictions must.
  bool full_precision = false;
  // What the next run will be fed, if that is known. It travels to the GPUs while this run
  // computes, so the tensors must not change until then.
  std::vector<Feed> next_feeds;
};

struct PlanSummary {
  int kernels = 0;
  int transfers = 0;        // Between devices that do not share memory.
  int variable_copies = 0;  // Updates that could not be made in place.
  std::map<DeviceName, int64_t> arena_bytes;
  int collectives = 0;  // Each counts once, for all its devices and tensors.
  // Of the GPUs' kernels: their launches, the bytes that they read and write, and the most steps
  // that one thread takes one after another.
  int launches = 0;
  int64_t bytes_moved = 0;
  int64_t serial_steps = 0;
};

// Made by NewSession (backends/backends.h). Devices are opened, and variables given their initial
// values, on first use. The graph may grow between calls. Thread-safe: calls take turns.
//
// With a cluster, every process builds the same graph and makes the same calls of Run(), Get() and
// Set() in the same order, and each gets every result. A feed counts only in the process of its
// node's device, and Set() takes the value of rank 0. After a failed run the job must end.
class Session {
 public:
  Session(Graph graph, std::unique_ptr<internal::Backend> backend, SessionOptions options);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const Graph& graph() const;
  const SessionOptions& options() const;
  // That of the options, or float32 once it has turned out that no device has bfloat16.
  Precision precision() const;
  // Whether this process holds that device of the graph, as it always does without a cluster.
  absl::StatusOr<bool> IsLocal(const DeviceName& device);

  // Does now what the first use would, to report an absent device or a lack of memory early.
  absl::Status Initialize();

  // Gives one tensor per fetch. The first run with some fetches, targets and feed shapes plans
  // them. A run that is refused for its feeds or its data has written no variable.
  absl::StatusOr<std::vector<Tensor>> Run(const RunRequest& request);
  // Reuses the tensors in `results` that nothing else shares, so that a warm run allocates nothing.
  absl::Status Run(const RunRequest& request, std::vector<Tensor>& results);

  // Repeats a run op by op, without writing variables. The error, OutOfRange, names the op, feed or
  // variable where a NaN or an infinity began that reaches a CheckFinite, a fetch or a variable.
  // Unimplemented with a cluster.
  absl::Status FindNonFinite(const RunRequest& request);

  absl::StatusOr<PlanSummary> Summarize(const RunRequest& request);
  // The plan as text, with a line for each step: after the pass of that name, or else as it runs.
  absl::StatusOr<std::string> DescribePlan(const RunRequest& request, std::string_view pass = {});

  // Times every kernel of the runs between the two calls. A device that queues its work is made to
  // finish each kernel before the next.
  void StartProfile();
  Profile StopProfile();

  // A copy of the value.
  absl::StatusOr<Tensor> Get(const Variable& variable);
  absl::Status Get(const Variable& variable, Tensor& result);
  // Sets the towers' copies of the variable too.
  absl::Status Set(const Variable& variable, const Tensor& value);

  // For Belfry's own use: what the session has settled that bears on a GPU's bits, by names that
  // begin with "gpu/". A checkpoint keeps that, and gives it back before a resumed run's first
  // step.
  absl::StatusOr<std::map<std::string, double>> GpuChoices();
  absl::Status RestoreGpuChoices(const std::map<std::string, double>& saved);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace belfry

#endif  // BELFRY_RUNTIME_SESSION_H_
