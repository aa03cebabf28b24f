// Telling the faults of a call or a configuration, which exit with 2, from failures.
#ifndef BELFRY_CONFIG_WRONG_CALL_H_
#define BELFRY_CONFIG_WRONG_CALL_H_

#include "absl/status/status.h"

namespace belfry::internal {

// WithContext() drops the mark.
absl::Status WrongCall(absl::Status status);
// Marks it only if it is about a file that does not exist.
absl::Status WrongCallIfNotFound(const absl::Status& status);
bool IsWrongCall(const absl::Status& status);

}  // namespace belfry::internal

#endif  // BELFRY_CONFIG_WRONG_CALL_H_
