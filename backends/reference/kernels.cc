#include "belfry/backends/reference/kernels.h"

#include <algorithm>
#include <mutex>

#include "belfry/base/convert.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"

namespace belfry::internal::reference {
namespace {

std::mutex mutex;

KernelTable& Table() {
  static KernelTable table = [] {
    KernelTable kernels;
    AddIndexKernels(kernels);
    AddLayoutKernels(kernels);
    AddMathKernels(kernels);
    AddProductKernels(kernels);
    return kernels;
  }();
  return table;
}

}  // namespace

absl::StatusOr<HostKernel> FindKernel(std::string_view op) {
  const std::lock_guard lock(mutex);
  if (const auto found = Table().find(op); found != Table().end()) return found->second;
  return absl::NotFoundError(
      absl::StrCat("the op ", Quoted(op), " has no kernel; give it one with RegisterOp"));
}

void AddKernel(const std::string& op, HostKernel kernel) {
  const std::lock_guard lock(mutex);
  Table()[op] = std::move(kernel);
}

double Load(const KernelContext& context, int input, int64_t index) {
  return VisitDType(context.dtype(input), [&]<typename T>(T) {
    return static_cast<double>(static_cast<const T*>(context.input_data[input])[index]);
  });
}

void Store(const KernelContext& context, int64_t index, double value) {
  VisitDType(context.output_type.dtype, [&]<typename T>(T) {
    static_cast<T*>(context.output_data)[index] = Convert<T>(value);
  });
}

void Clear(const KernelContext& context) {
  std::fill_n(static_cast<std::byte*>(context.output_data), context.output_type.bytes(),
              std::byte{});
}

void Accumulate(const KernelContext& context, int64_t index, double value) {
  VisitDType(context.output_type.dtype, [&]<typename T>(T) {
    T& sum = static_cast<T*>(context.output_data)[index];
    sum = Convert<T>(static_cast<double>(sum) + value);
  });
}

void Copy(const KernelContext& context, int input, int64_t from, int64_t to) {
  VisitDType(context.output_type.dtype, [&]<typename T>(T) {
    static_cast<T*>(context.output_data)[to] =
        static_cast<const T*>(context.input_data[input])[from];
  });
}

}  // namespace belfry::internal::reference
