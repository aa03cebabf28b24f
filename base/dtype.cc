#include "belfry/base/dtype.h"

#include <array>

namespace belfry {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"f32", "f64", "i32", "i64", "u8"};

}  // namespace

std::string_view DTypeName(DType dtype) { return kNames[static_cast<size_t>(dtype)]; }

std::optional<DType> ParseDType(std::string_view name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (kNames[i] == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace belfry
