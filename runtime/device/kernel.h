// The interface between the executor and the code that computes one step of a plan.
#ifndef BELFRY_RUNTIME_DEVICE_KERNEL_H_
#define BELFRY_RUNTIME_DEVICE_KERNEL_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace belfry::internal {

class Kernel;
class Stream;
class ThreadPool;

// All pointers are to the device's memory. Scratch, packed inputs and all on a GPU are aligned to
// 64 bytes; other operands usually are, but only their element's alignment is promised.
struct KernelArgs {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;  // Uninitialized: a kernel writes every element.
  void* scratch = nullptr;         // Uninitialized, and not kept between runs.
  ThreadPool* pool = nullptr;      // On a device that computes on the host's cores.
  Stream* stream = nullptr;        // On a device that queues its work.

  template <typename T = float>
  const T* input(int index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <typename T = float>
  T* output(int index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

// A request to receive an input in another layout. The planner runs `packer` (one input, one
// output) once for all kernels that ask for the same value, at the same shape, in one format.
struct Packing {
  int input = 0;
  std::string format;  // Equal formats must mean equal bytes.
  int64_t bytes = 0;
  std::unique_ptr<Kernel> packer;
};

// What a kernel asks of a GPU.
struct KernelCost {
  int launches = 0;          // A library's call counts as one.
  int64_t bytes = 0;         // Of all their operands, but for workspaces.
  int64_t serial_steps = 0;  // The most that any thread of ours takes one after another.
};

// Made once per plan, for fixed shapes. Run() allocates nothing and gives the same bits every time.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Computes the outputs or, on an asynchronous device, queues that on `args.stream`.
  virtual absl::Status Run(const KernelArgs& args) = 0;

  // Once work that Run() queued is done: why it refused its data, if it did.
  virtual absl::Status Refusal() const { return absl::OkStatus(); }

  // For printed plans, where an op has several.
  virtual std::string algorithm() const { return ""; }
  virtual int64_t scratch_bytes() const { return 0; }
  // Whether the output may be given the memory of the input, which has the same size.
  virtual bool MayOverwrite(int /*input*/, int /*output*/) const { return false; }
  // Called once, before the first run.
  virtual std::vector<Packing> TakePackings() { return {}; }
  // From now on it writes only that share of each output, which lies in place of an input; kernels
  // like it write the others at the same time. False if it cannot.
  virtual bool TakeShare(int /*index*/, int /*shares*/) { return false; }

  // The rest are for GPUs. Before the first run, a plan's kernels compile side by side, and then
  // each in turn shows on the card that it computes what it should.
  virtual absl::Status Compile() { return absl::OkStatus(); }
  virtual absl::Status SelfCheck() { return absl::OkStatus(); }
  // Whether Device::Merge() takes it.
  virtual bool can_merge() const { return false; }
  virtual KernelCost cost() const { return {}; }
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_DEVICE_KERNEL_H_
