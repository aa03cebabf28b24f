// The GPU's kernel for each op. docs/gpu-kernels.md says how to add one.
#ifndef BELFRY_BACKENDS_GPU_KERNELS_H_
#define BELFRY_BACKENDS_GPU_KERNELS_H_

#include <functional>
#include <map>
#include <string>

#include "belfry/backends/gpu/sequence.h"
#include "belfry/backends/gpu/typed_loop.h"

namespace belfry::internal::gpu {

absl::StatusOr<std::unique_ptr<Kernel>> MakeKernel(const OpSpec& spec, Gpu& gpu);
absl::StatusOr<std::unique_ptr<Kernel>> MakeKernel(const LoopProgram& program, Gpu& gpu);

// Adds an op's launches to the sequence. Tensors may be empty. Launches that it gives no
// expectation are compared with the op's reference kernel.
using KernelFactory = std::function<absl::Status(const OpSpec&, Sequence&)>;
using KernelTable = std::map<std::string, KernelFactory, std::less<>>;
const KernelTable& Kernels();

// The families.
void AddIndexKernels(KernelTable& table);
void AddLayoutKernels(KernelTable& table);
void AddMathKernels(KernelTable& table);
void AddProductKernels(KernelTable& table);
void AddRowKernels(KernelTable& table);

// The first `count` inputs, and the output.
std::vector<Slot> InputsAndOutput(const OpSpec& spec, int count, Sequence& sequence);

// That the output is what the reference kernel makes of the inputs. Their values are so coarse that
// sums are exact in any order.
Expectation AsTheReference(const OpSpec& spec, Sequence& sequence);

// Each of these brings its own expectation.
void AddLoop(const LoopProgram& program, std::vector<Slot> inputs, std::vector<Slot> results,
             Sequence& sequence);
// From one element type to another.
void AddConversion(const Slot& from, const Slot& to, Sequence& sequence);
// Of a [rows, columns] matrix.
void AddTransposition(const Slot& from, const Slot& to, int64_t rows, Sequence& sequence);

// For the sizes of tensors, which Sequence bounds.
inline uint32_t U32(int64_t size) { return static_cast<uint32_t>(size); }

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_KERNELS_H_
