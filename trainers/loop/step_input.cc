#include "belfry/trainers/loop/step_input.h"

#include <algorithm>

#include "belfry/base/log.h"
#include "belfry/base/log_rank.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/runtime/cluster/agreement.h"
#include "belfry/runtime/cluster/cluster.h"
#include "belfry/trainers/loop/checkpoint_internal.h"
#include "belfry/trainers/phases.h"
#include "belfry/trainers/trainer_parts.h"

namespace belfry::internal {

int64_t StepInput::SizeOfFirst(uint64_t seed) const {
  if (trainer_.session().options().cluster != nullptr) return 0;
  const absl::StatusOr<FlowEntry> first = input_.flow().Get(0, seed);
  if (!first.ok() || !first->value) return 0;
  for (const Tensor& tensor : *first->value) {
    if (tensor.shape().rank() > 0) return tensor.shape()[0];
  }
  return 0;
}

absl::Status StepInput::TakeOwn(int64_t step) {
  if (!schedule_) {
    BELFRY_ASSIGN_OR_RETURN(const TrainerParts parts, ReadTrainer(trainer_.graph()));
    schedule_ = parts.schedule;
  }
  const int64_t due = std::ranges::count_if(
      trainer_.objectives(), [&](const Objective& objective) { return RunsIn(objective, step); });
  const int64_t runs = schedule_ == Schedule::kAlternating ? std::max<int64_t>(due, 1) : 1;
  batches_.clear();
  handed_out_ = 0;
  while (std::ssize(batches_) < runs) {
    absl::StatusOr<std::optional<Datapoint>> next = input_.Next();
    for (; skips_logged_ < input_.skipped().size(); ++skips_logged_) {
      const SkippedSample& sample = input_.skipped()[skips_logged_];
      LogAsRank(absl::StrCat("Skipping ", Quoted(sample.name), ": ", sample.reason));
    }
    BELFRY_ASSIGN_OR_RETURN(std::optional<Datapoint> batch, std::move(next));
    if (!batch) return Invalid("the data has ended; Repeat() it, or take fewer steps");
    // The trainer would refuse it only once the objectives before it have updated.
    if (!batches_.empty()) {
      BELFRY_RETURN_IF_ERROR(trainer_.CheckBatch(*batch));
    }
    batches_.push_back(*std::move(batch));
  }
  return absl::OkStatus();
}

absl::Status StepInput::Take(int64_t step) {
  absl::Status status = TakeOwn(step);
  if (const Cluster* cluster = trainer_.session().options().cluster) {
    Network& network = cluster->network();
    BELFRY_ASSIGN_OR_RETURN(const std::vector<int64_t> codes,
                            AllGather(network, "taking a batch", status.raw_code()));
    const auto failed = std::ranges::find_if(codes, [](int64_t code) { return code != 0; });
    if (failed == codes.end()) return absl::OkStatus();
    const int rank = static_cast<int>(failed - codes.begin());
    std::string message(status.message());
    BELFRY_RETURN_IF_ERROR(Share(network, "the input's error", message, rank));
    status = {static_cast<absl::StatusCode>(*failed), absl::StrCat(message, " (rank ", rank, ")")};
  }
  has_failed_ = !status.ok();
  return status;
}

absl::Status StepInput::Next(Datapoint& batch) {
  if (handed_out_ == batches_.size()) return absl::InternalError("the step takes too many batches");
  batch = batches_[handed_out_++];
  return absl::OkStatus();
}

bool StepInput::AreFinite() const {
  return std::ranges::all_of(
      batches_, [](const Datapoint& batch) { return std::ranges::all_of(batch, AllFinite); });
}

}  // namespace belfry::internal
