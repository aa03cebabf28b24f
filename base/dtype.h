// The element types of tensors.
#ifndef BELFRY_BASE_DTYPE_H_
#define BELFRY_BASE_DTYPE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace belfry {

enum class DType : uint8_t { kF32, kF64, kI32, kI64, kU8 };

inline constexpr DType kF32 = DType::kF32;
inline constexpr DType kF64 = DType::kF64;
inline constexpr DType kI32 = DType::kI32;
inline constexpr DType kI64 = DType::kI64;
inline constexpr DType kU8 = DType::kU8;

// "f32", "f64", "i32", "i64" or "u8".
std::string_view DTypeName(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

template <typename Sink>
void AbslStringify(Sink& sink, DType dtype) {
  sink.Append(DTypeName(dtype));
}

constexpr bool IsFloat(DType dtype) { return dtype == kF32 || dtype == kF64; }

// Calls `visit` with a zero of the C++ type that `dtype` stands for.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, Visitor&& visit) {
  switch (dtype) {
    case kF64:
      return visit(double{});
    case kI32:
      return visit(int32_t{});
    case kI64:
      return visit(int64_t{});
    case kU8:
      return visit(uint8_t{});
    case kF32:
      break;
  }
  return visit(float{});
}

constexpr int64_t SizeOf(DType dtype) {
  return VisitDType(dtype, [](auto zero) -> int64_t { return sizeof(zero); });
}

template <typename T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, float>) {
    return kF32;
  } else if constexpr (std::is_same_v<T, double>) {
    return kF64;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return kI32;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return kI64;
  } else {
    static_assert(std::is_same_v<T, uint8_t>, "no tensor holds this type");
    return kU8;
  }
}

}  // namespace belfry

#endif  // BELFRY_BASE_DTYPE_H_
