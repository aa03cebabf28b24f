#include "belfry/data/stage.h"

#include <exception>

#include "absl/strings/cord.h"

namespace belfry {
namespace {

// The payload that marks a status as a skip, and holds the sample's name.
constexpr std::string_view kSkippedName = "belfry.skipped";

}  // namespace

absl::Status SkipSample(std::string_view name, std::string_view reason) {
  absl::Status status = absl::DataLossError(reason);
  status.SetPayload(kSkippedName, absl::Cord(name));
  return status;
}

namespace internal {

absl::StatusOr<FlowEntry> GetWithoutThrowing(const FlowStage& stage, const FlowRequest& request) {
  try {
    return stage.Get(request);
  } catch (const std::exception& error) {
    return absl::UnknownError(absl::StrCat("the data flow threw an exception: ", error.what()));
  } catch (...) {
    return absl::UnknownError("the data flow threw an exception");
  }
}

absl::StatusOr<FlowEntry> ToEntry(absl::StatusOr<Datapoint> result) {
  if (result.ok()) return FlowEntry{.value = *std::move(result)};
  const auto name = result.status().GetPayload(kSkippedName);
  if (!name) return std::move(result).status();
  return FlowEntry{.skipped = {{std::string(*name), std::string(result.status().message())}}};
}

absl::Status NothingUsableError(const std::vector<SkippedSample>& skipped) {
  return Invalid("no sample is usable; for one, ", skipped.front().name, ": ",
                 skipped.front().reason);
}

}  // namespace internal
}  // namespace belfry
