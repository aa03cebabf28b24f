// The element types that files hold, and their conversion to those of tensors.
#ifndef BELFRY_FORMATS_ELEMENTS_H_
#define BELFRY_FORMATS_ELEMENTS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"
#include "belfry/formats/byte_source.h"

namespace belfry::internal {

// In order: kept as they are; widened to f32; to i32; to i64; read as u8.
enum class Element { kF32, kF64, kI32, kI64, kU8, kF16, kBF16, kI8, kI16, kU16, kU32, kU64, kBool };

enum class ByteOrder { kLittle, kBig };

int64_t StoredSize(Element element);
// What it is read as.
DType DTypeOfElement(Element element);

// Reads a row-major array without holding it twice. Allocates nothing that `source` cannot fill.
absl::StatusOr<Tensor> ReadElements(ByteSource& source, Element element, ByteOrder order,
                                    const Shape& shape);

// A row-major array of the elements of `from` that lie `strides` apart along each axis, from
// `offset` on. Both count elements, and the caller keeps them within `from`.
absl::StatusOr<Tensor> CopyStrided(const Tensor& from, int64_t offset, const Shape& shape,
                                   std::span<const int64_t> strides);

inline std::string_view BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_ELEMENTS_H_
