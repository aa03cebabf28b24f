#include "belfry/config/wrong_call.h"

#include "absl/strings/cord.h"

namespace belfry::internal {
namespace {

constexpr std::string_view kMark = "belfry/wrong_call";

}  // namespace

absl::Status WrongCall(absl::Status status) {
  status.SetPayload(kMark, {});
  return status;
}

absl::Status WrongCallIfNotFound(const absl::Status& status) {
  return absl::IsNotFound(status) ? WrongCall(status) : status;
}

bool IsWrongCall(const absl::Status& status) { return status.GetPayload(kMark).has_value(); }

}  // namespace belfry::internal
