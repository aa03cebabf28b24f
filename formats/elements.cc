#include "belfry/formats/elements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "belfry/base/bfloat16.h"
#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

struct Layout {
  int64_t stored_size;
  DType dtype;
};

// In the order of Element.
constexpr Layout kLayouts[] = {{4, kF32}, {8, kF64}, {4, kI32}, {8, kI64}, {1, kU8},
                               {2, kF32}, {2, kF32}, {1, kI32}, {2, kI32}, {2, kI32},
                               {4, kI64}, {8, kI64}, {1, kU8}};

float FromHalf(uint16_t half) {
  const uint32_t magnitude = (half & 0x7fffU) << 13;
  const uint32_t exponent = magnitude >> 23;
  const uint32_t rebias = exponent == 31 ? 224 : 112;
  const float value = exponent == 0 ? static_cast<float>(half & 0x3ff) * 0x1p-24F
                                    : std::bit_cast<float>(magnitude + (rebias << 23));
  return (half & 0x8000) != 0 ? -value : value;
}

// The narrow elements lie at the front of the tensor, so going backwards overwrites none unread.
template <typename From, typename To>
void WidenInPlace(Tensor& tensor, To (*widen)(From) = [](From x) -> To { return x; }) {
  std::byte* data = tensor.bytes().data();
  for (int64_t i = tensor.num_elements() - 1; i >= 0; --i) {
    From narrow;
    std::memcpy(&narrow, data + i * sizeof(From), sizeof(From));
    const To wide = widen(narrow);
    std::memcpy(data + i * sizeof(To), &wide, sizeof(To));
  }
}

absl::Status Widen(Element element, Tensor& tensor) {
  switch (element) {
    case Element::kF16:
      WidenInPlace<uint16_t, float>(tensor, FromHalf);
      break;
    case Element::kBF16:
      WidenInPlace<uint16_t, float>(tensor, FromBFloat16);
      break;
    case Element::kI8:
      WidenInPlace<int8_t, int32_t>(tensor);
      break;
    case Element::kI16:
      WidenInPlace<int16_t, int32_t>(tensor);
      break;
    case Element::kU16:
      WidenInPlace<uint16_t, int32_t>(tensor);
      break;
    case Element::kU32:
      WidenInPlace<uint32_t, int64_t>(tensor);
      break;
    case Element::kU64:
      if (std::ranges::any_of(tensor.values<int64_t>(), [](int64_t x) { return x < 0; })) {
        return Invalid("it holds an unsigned number that is too large for i64");
      }
      break;
    default:
      break;
  }
  return absl::OkStatus();
}

}  // namespace

int64_t StoredSize(Element element) { return kLayouts[static_cast<int>(element)].stored_size; }

DType DTypeOfElement(Element element) { return kLayouts[static_cast<int>(element)].dtype; }

absl::StatusOr<Tensor> ReadElements(ByteSource& source, Element element, ByteOrder order,
                                    const Shape& shape) {
  BELFRY_RETURN_IF_ERROR(shape.Check());
  const auto [size, dtype] = kLayouts[static_cast<int>(element)];
  const int64_t bytes = shape.num_elements() * size;
  if (bytes > source.remaining()) {
    return absl::DataLossError(
        absl::StrCat("the file is cut short: an array ", shape, " needs ", bytes, " bytes"));
  }
  BELFRY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate({dtype, shape}));
  const std::span<std::byte> stored = tensor.bytes().first(bytes);
  BELFRY_RETURN_IF_ERROR(source.Read(stored));
  if (order == ByteOrder::kBig && size > 1) {
    for (int64_t at = 0; at < bytes; at += size) std::ranges::reverse(stored.subspan(at, size));
  }
  BELFRY_RETURN_IF_ERROR(Widen(element, tensor));
  return tensor;
}

absl::StatusOr<Tensor> CopyStrided(const Tensor& from, int64_t offset, const Shape& shape,
                                   std::span<const int64_t> strides) {
  BELFRY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate({from.dtype(), shape}));
  VisitDType(from.dtype(), [&]<typename T>(T) {
    const std::span<const T> stored = from.values<T>();
    std::array<int64_t, kMaxRank> place{};
    int64_t at = offset;
    for (T& element : tensor.values<T>()) {
      element = stored[at];
      for (int axis = shape.rank() - 1; axis >= 0; place[axis--] = 0) {
        at += strides[axis];
        if (++place[axis] < shape[axis]) break;
        at -= shape[axis] * strides[axis];
      }
    }
  });
  return tensor;
}

}  // namespace belfry::internal
