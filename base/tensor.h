// A dense row-major array in host memory.
#ifndef BELFRY_BASE_TENSOR_H_
#define BELFRY_BASE_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/dtype.h"
#include "belfry/base/shape.h"

namespace belfry {

// Copies, slices and reshapes share their storage; Clone() makes a new one.
//
// Sizes and types that come from outside go through Allocate(). The other members take theirs
// from the program, and throw std::invalid_argument or std::bad_alloc if they cannot be met.
class Tensor {
 public:
  Tensor() = default;                // Empty, of the shape [0].
  Tensor(DType dtype, Shape shape);  // Zeros.

  // Uninitialized and aligned to 64 bytes.
  static absl::StatusOr<Tensor> Allocate(TensorType type);
  static Tensor Full(DType dtype, Shape shape, double value);
  static Tensor Scalar(double value, DType dtype = kF32) { return Full(dtype, {}, value); }

  // Tensor::Of<float>({2, 2}, {1, 2, 3, 4})
  template <typename T>
  static Tensor Of(Shape shape, const std::vector<T>& values) {
    return FromBytes({DTypeOf<T>(), std::move(shape)}, std::as_bytes(std::span(values)));
  }
  static Tensor FromBytes(TensorType type, std::span<const std::byte> bytes);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t num_elements() const { return type_.shape.num_elements(); }

  std::span<std::byte> bytes() { return {data_.get(), static_cast<size_t>(type_.bytes())}; }
  std::span<const std::byte> bytes() const {
    return {data_.get(), static_cast<size_t>(type_.bytes())};
  }

  template <typename T>
  std::span<T> values() {
    RequireDType(DTypeOf<T>());
    return {reinterpret_cast<T*>(data_.get()), static_cast<size_t>(num_elements())};
  }
  template <typename T>
  std::span<const T> values() const {
    return const_cast<Tensor*>(this)->values<T>();
  }

  // The element at a row-major index, whatever the dtype.
  double At(int64_t index) const;

  Tensor Clone() const;
  // A converted copy. Integers saturate.
  Tensor Cast(DType dtype) const;
  Tensor Reshaped(Shape shape) const;
  // `count` entries of the first axis, from `first` on.
  Tensor Rows(int64_t first, int64_t count) const;

  // Whether no other tensor shares the storage.
  bool is_unique() const { return data_.use_count() == 1; }
  // Whether type and every bit agree.
  bool SameBits(const Tensor& other) const;

  // As in "f32[2, 2] [[1, 2], [3, 4]]". Of a large tensor, only the ends of each axis.
  std::string ToString() const;
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Tensor& tensor) {
    sink.Append(tensor.ToString());
  }
  friend std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

 private:
  void RequireDType(DType dtype) const;

  TensorType type_{kF32, {0}};
  std::shared_ptr<std::byte> data_;
};

// One value for each of a model's inputs: a sample, or with a leading axis a batch of them.
using Datapoint = std::vector<Tensor>;

}  // namespace belfry

#endif  // BELFRY_BASE_TENSOR_H_
