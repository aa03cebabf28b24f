// Helpers for returning and annotating absl::Status.
#ifndef BELFRY_BASE_STATUS_H_
#define BELFRY_BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define BELFRY_RETURN_IF_ERROR(expression)                                \
  do {                                                                    \
    if (absl::Status belfry_status = (expression); !belfry_status.ok()) { \
      return belfry_status;                                               \
    }                                                                     \
  } while (false)

// BELFRY_ASSIGN_OR_RETURN(Tensor t, Load(path));
#define BELFRY_ASSIGN_OR_RETURN(target, ...) \
  BELFRY_ASSIGN_OR_RETURN_(BELFRY_JOIN(belfry_result_, __LINE__), target, __VA_ARGS__)

#define BELFRY_ASSIGN_OR_RETURN_(result, target, ...)  \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
#define BELFRY_JOIN(a, b) BELFRY_JOIN_(a, b)
#define BELFRY_JOIN_(a, b) a##b

namespace belfry {

// An InvalidArgument error whose message is the pieces joined.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// `status` with "<pieces>: " in front of its message. OK stays OK.
template <typename... Pieces>
absl::Status WithContext(const absl::Status& status, const Pieces&... pieces) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(pieces..., ": ", status.message())};
}

}  // namespace belfry

#endif  // BELFRY_BASE_STATUS_H_
