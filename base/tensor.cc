#include "belfry/base/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <stdexcept>

#include "belfry/base/convert.h"
#include "belfry/base/status.h"
#include "belfry/base/system_limits.h"

namespace belfry {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kCheckedBytes = 64 << 20;  // Touching so much takes far longer than the check.

template <typename... Pieces>
[[noreturn]] void Refuse(const Pieces&... pieces) {
  throw std::invalid_argument(absl::StrCat(pieces...));
}

Tensor AllocateOrThrow(TensorType type) {
  absl::StatusOr<Tensor> tensor = Tensor::Allocate(std::move(type));
  if (absl::IsResourceExhausted(tensor.status())) throw std::bad_alloc();
  if (!tensor.ok()) Refuse(tensor.status().message());
  return *std::move(tensor);
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape) : Tensor(AllocateOrThrow({dtype, std::move(shape)})) {
  std::ranges::fill(bytes(), std::byte{0});
}

absl::StatusOr<Tensor> Tensor::Allocate(TensorType type) {
  BELFRY_RETURN_IF_ERROR(type.shape.Check());
  if (!type.shape.is_known()) return Invalid("a tensor needs a known shape, not ", type.shape);
  if (type.bytes() >= kCheckedBytes) {
    BELFRY_RETURN_IF_ERROR(
        WithContext(internal::CheckFitsInMemory(type.bytes()), "a tensor ", type));
  }
  void* memory = std::aligned_alloc(kAlignment, (type.bytes() / kAlignment + 1) * kAlignment);
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: a tensor ", type, " needs ", type.bytes() >> 20, " MiB"));
  }
  Tensor tensor;
  tensor.type_ = std::move(type);
  tensor.data_.reset(static_cast<std::byte*>(memory), std::free);
  return tensor;
}

Tensor Tensor::Full(DType dtype, Shape shape, double value) {
  Tensor tensor = AllocateOrThrow({dtype, std::move(shape)});
  VisitDType(dtype, [&]<typename T>(T) {
    std::ranges::fill(tensor.values<T>(), internal::Convert<T>(value));
  });
  return tensor;
}

Tensor Tensor::FromBytes(TensorType type, std::span<const std::byte> bytes) {
  Tensor tensor = AllocateOrThrow(std::move(type));
  if (bytes.size() != tensor.bytes().size()) {
    Refuse("a tensor ", tensor.type(), " holds ", tensor.bytes().size(), " bytes, not ",
           bytes.size());
  }
  std::ranges::copy(bytes, tensor.bytes().begin());
  return tensor;
}

double Tensor::At(int64_t index) const {
  if (index < 0 || index >= num_elements()) Refuse("a tensor ", type_, " has no element ", index);
  return VisitDType(dtype(),
                    [&]<typename T>(T) { return static_cast<double>(values<T>()[index]); });
}

Tensor Tensor::Clone() const { return FromBytes(type_, bytes()); }

Tensor Tensor::Cast(DType dtype) const {
  Tensor result = AllocateOrThrow({dtype, shape()});
  VisitDType(type_.dtype, [&]<typename From>(From) {
    VisitDType(dtype, [&]<typename To>(To) {
      std::ranges::transform(values<From>(), result.values<To>().begin(),
                             internal::Convert<To, From>);
    });
  });
  return result;
}

Tensor Tensor::Reshaped(Shape shape) const {
  if (!shape.Check().ok() || shape.num_elements() != num_elements()) {
    Refuse("a tensor ", type_, " cannot take the shape ", shape);
  }
  Tensor result = *this;
  result.type_.shape = std::move(shape);
  return result;
}

Tensor Tensor::Rows(int64_t first, int64_t count) const {
  if (shape().rank() == 0 || first < 0 || count < 0 || count > shape()[0] - first) {
    Refuse("a tensor ", type_, " has no ", count, " rows from row ", first, " on");
  }
  const int64_t row_bytes = shape()[0] == 0 ? 0 : type_.bytes() / shape()[0];
  Tensor result;
  result.type_ = type_;
  result.type_.shape[0] = count;
  result.data_ = std::shared_ptr<std::byte>(data_, data_.get() + first * row_bytes);
  return result;
}

bool Tensor::SameBits(const Tensor& other) const {
  return type_ == other.type_ && std::ranges::equal(bytes(), other.bytes());
}

void Tensor::RequireDType(DType dtype) const {
  if (dtype != type_.dtype) Refuse("a tensor ", type_, " was read as ", dtype);
}

}  // namespace belfry
