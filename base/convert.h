// Conversion between element types, defined for every value.
#ifndef BELFRY_BASE_CONVERT_H_
#define BELFRY_BASE_CONVERT_H_

#include <cmath>
#include <limits>
#include <type_traits>

namespace belfry::internal {

// Like static_cast, but integers saturate and NaN becomes 0.
template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, From>) {
    using Limits = std::numeric_limits<To>;
    const auto wide = static_cast<double>(value);
    if (std::isnan(wide)) return 0;
    if (wide <= static_cast<double>(Limits::min())) return Limits::min();
    if (wide >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

}  // namespace belfry::internal

#endif  // BELFRY_BASE_CONVERT_H_
