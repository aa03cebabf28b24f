// The reference kernels: plain loops in double or exact integers, for every op. They are what
// other kernels are tested against, and what a CPU device runs where it has no tuned one, so they
// allocate nothing.
#ifndef BELFRY_BACKENDS_REFERENCE_KERNELS_H_
#define BELFRY_BACKENDS_REFERENCE_KERNELS_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/backends/kernel_context.h"

namespace belfry::internal::reference {

// Both are thread-safe.
absl::StatusOr<HostKernel> FindKernel(std::string_view op);
void AddKernel(const std::string& op, HostKernel kernel);

// An element of any dtype, by its row-major index. Integers saturate.
double Load(const KernelContext& context, int input, int64_t index);
void Store(const KernelContext& context, int64_t index, double value);
// Within the output: sets all to zero, adds to an element, or gives it the bits of an input's.
void Clear(const KernelContext& context);
void Accumulate(const KernelContext& context, int64_t index, double value);
void Copy(const KernelContext& context, int input, int64_t from, int64_t to);

// An element of i32 or i64 indices.
inline int64_t IndexAt(DType dtype, const void* data, int64_t element) {
  return dtype == kI32 ? static_cast<const int32_t*>(data)[element]
                       : static_cast<const int64_t*>(data)[element];
}
// Refuses the first index outside [0, length), calling it as the attribute "what" says.
absl::Status CheckIndices(const TensorType& type, const void* data, int64_t length,
                          const Attrs& attrs);

// What Print logs. It reads only the first elements.
inline constexpr int64_t kPrintedElements = 8;
std::string Printout(const Attrs& attrs, const TensorType& type, const void* data);

// The families.
using KernelTable = std::map<std::string, HostKernel, std::less<>>;
void AddIndexKernels(KernelTable& table);
void AddLayoutKernels(KernelTable& table);
void AddMathKernels(KernelTable& table);
void AddProductKernels(KernelTable& table);

}  // namespace belfry::internal::reference

#endif  // BELFRY_BACKENDS_REFERENCE_KERNELS_H_
