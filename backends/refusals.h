// What kernels say of data that they refuse, in the same words on every device.
#ifndef BELFRY_BACKENDS_REFUSALS_H_
#define BELFRY_BACKENDS_REFUSALS_H_

#include <cmath>
#include <string>

#include "belfry/base/status.h"
#include "belfry/graph/attrs.h"

namespace belfry::internal {

inline std::string WhereIn(const TensorType& type, int64_t element) {
  return type.shape.num_elements() > 1 ? absl::StrCat(" at element ", element, " of ", type) : "";
}

// Both call the element as the attribute "what" says.
inline absl::Status RefuseIndex(const Attrs& attrs, const TensorType& type, int64_t element,
                                int64_t index, int64_t length) {
  return Invalid("the ", attrs.text("what"), " ", index, " is outside the range [0, ", length, ")",
                 WhereIn(type, element));
}

inline absl::Status RefuseNonFinite(const Attrs& attrs, const TensorType& type, int64_t element,
                                    double value) {
  return absl::OutOfRangeError(absl::StrCat(
      attrs.text("what"), " is ", std::isnan(value) ? "NaN" : "infinite", WhereIn(type, element)));
}

}  // namespace belfry::internal

#endif  // BELFRY_BACKENDS_REFUSALS_H_
