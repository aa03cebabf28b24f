// What a kernel that computes in host memory is given: a user's own, or a reference kernel.
#ifndef BELFRY_BACKENDS_KERNEL_CONTEXT_H_
#define BELFRY_BACKENDS_KERNEL_CONTEXT_H_

#include <functional>
#include <span>
#include <stdexcept>
#include <string>

#include "absl/status/status.h"
#include "belfry/graph/op_def.h"

namespace belfry {

// The shapes, now all known, have passed the op's shape rule. Tensors are dense and row-major.
struct KernelContext : ShapeContext {
  std::span<const void* const> input_data;
  const TensorType& output_type;
  void* output_data;

  // Each throws if T is not the tensor's dtype.
  template <typename T>
  std::span<const T> input(int index) const {
    return View(static_cast<const T*>(input_data[index]), inputs[index]);
  }
  // Uninitialized: the kernel writes every element.
  template <typename T>
  std::span<T> output() const {
    return View(static_cast<T*>(output_data), output_type);
  }

 private:
  template <typename T>
  static std::span<T> View(T* data, const TensorType& type) {
    if (DTypeOf<std::remove_const_t<T>>() != type.dtype) {
      throw std::invalid_argument(
          "the kernel reads or writes a tensor as another dtype than it has");
    }
    return {data, static_cast<size_t>(type.shape.num_elements())};
  }
};

// Towers call it from several threads at once. Its result must depend on its arguments alone.
using HostKernel = std::function<absl::Status(const KernelContext&)>;

// A kernel in CUDA C++, for shapes that are all known.
struct GpuKernelText {
  // Statements that run once for each `thread` below `threads`. They see the inputs as pointers
  // input0, input1 and so on, and write every element of `output`.
  std::string statements;
  int64_t threads = 0;
};
using GpuKernel = std::function<GpuKernelText(const ShapeContext&)>;

}  // namespace belfry

#endif  // BELFRY_BACKENDS_KERNEL_CONTEXT_H_
