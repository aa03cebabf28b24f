// The GPU's kernel for each op.
#ifndef BELFRY_BACKENDS_GPU_KERNELS_H_
#define BELFRY_BACKENDS_GPU_KERNELS_H_

#include <functional>
#include <map>
#include <string>

#include "belfry/backends/gpu/device/elements.h"
#include "belfry/backends/gpu/sequence.h"

namespace belfry::internal::gpu {

absl::StatusOr<std::unique_ptr<Kernel>> MakeKernel(const OpSpec& spec, Card& card);
absl::StatusOr<std::unique_ptr<Kernel>> MakeKernel(const LoopProgram& program, Card& card);

// Adds an op's programs to the sequence. Tensors may be empty.
using KernelFactory = std::function<absl::Status(const OpSpec&, Sequence&)>;
using KernelTable = std::map<std::string, KernelFactory, std::less<>>;
const KernelTable& Kernels();

// The families.
void AddIndexKernels(KernelTable& table);
void AddLayoutKernels(KernelTable& table);
void AddMathKernels(KernelTable& table);
void AddProductKernels(KernelTable& table);

void AddLoop(const LoopProgram& program, const std::vector<DType>& input_dtypes, DType result_dtype,
             Sequence& sequence);

// The first `count` inputs, and the output.
std::vector<Sequence::Slot> InputsAndOutput(const OpSpec& spec, int count, Sequence& sequence);

// With a thread for each element of the output, in its dtype.
template <template <typename> typename Body, typename... Fields>
absl::Status AddForEachElement(const OpSpec& spec, int inputs, Sequence& sequence,
                               const Fields&... fields) {
  VisitDType(spec.output.dtype, [&]<typename T>(T) {
    sequence.Add(CodeOf(Body<T>{fields...}, spec.output.shape.num_elements()),
                 InputsAndOutput(spec, inputs, sequence));
  });
  return absl::OkStatus();
}

// For the sizes of tensors, which Sequence bounds.
inline uint32_t U32(int64_t size) { return static_cast<uint32_t>(size); }

// Adds an axis outside those that it has.
inline void AddOuterAxis(device::Strided& strided, int64_t size, int64_t stride) {
  static_assert(device::Strided::kMaxAxes >= kMaxRank);
  if (size == 1) return;
  strided.sizes[strided.axes] = U32(size);
  strided.strides[strided.axes++] = U32(stride);
}

// Reads a [rows, columns] matrix column by column; with one column, straight on.
inline device::Strided Transposed(int64_t rows, int64_t columns) {
  device::Strided source = {};
  AddOuterAxis(source, rows, columns);
  AddOuterAxis(source, columns, 1);
  return source;
}

// The bytes that hold an f32 tensor as bfloat16.
inline TensorType Narrowed(const TensorType& type) { return {kU8, {type.bytes() / 2}}; }

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_KERNELS_H_
