#include "belfry/trainers/loop/resume.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/trainers/loop/rate_control.h"
#include "belfry/trainers/phases.h"

namespace belfry::internal {
namespace {

constexpr char kBatchSizeKey[] = "loop/batch_size";
constexpr char kPassKey[] = "loop/batches_per_pass";

std::string RunsKey(std::string_view objective) {
  return absl::StrCat("loop/", objective, "/accumulated_runs");
}
std::string ScheduleKey(std::string_view objective) {
  return absl::StrCat("loop/", objective, "/scheduled_rate");
}

std::optional<int64_t> Count(const Checkpoint& checkpoint, const std::string& key) {
  const auto found = checkpoint.state.find(key);
  if (found == checkpoint.state.end() || !(found->second >= 0 && found->second <= 0x1p53)) {
    return std::nullopt;
  }
  return static_cast<int64_t>(found->second);
}

// The pass goes on with the first batch that holds no sample that it has given already.
int64_t ConvertPosition(const Checkpoint& checkpoint, const Batching& now) {
  const int64_t size = Count(checkpoint, kBatchSizeKey).value_or(0);
  const int64_t pass = Count(checkpoint, kPassKey).value_or(0);
  const int64_t position = checkpoint.data_position;
  if (size == 0 || pass == 0 || now.batch_size == 0 || size == now.batch_size) return position;
  const double given = static_cast<double>(position % pass) * size;
  const double within = std::min<double>(std::ceil(given / now.batch_size), now.batches_per_pass);
  const int64_t passes = position / pass;
  return std::min(static_cast<double>(passes) * now.batches_per_pass + within, 0x1p62);
}

bool HasWeightsOf(const Trainer& trainer, const Checkpoint& checkpoint) {
  return std::ranges::all_of(trainer.graph().variables(), [&](const Variable& variable) {
    const auto stored = checkpoint.variables.find(variable.primary().name());
    return variable.role() != VariableRole::kTrainable ||
           (stored != checkpoint.variables.end() && stored->second.type() == variable.type());
  });
}

// An update divides its sum by `accumulate`, so the sum must hold as many runs as the step implies.
absl::Status CheckAccumulation(const Checkpoint& checkpoint, const Objective& objective) {
  const Optimization& o = objective.optimization;
  const std::optional<int64_t> held = Count(checkpoint, RunsKey(objective.name));
  const int64_t implied = AccumulatedRuns(o, checkpoint.step);
  if (!held || *held == implied || checkpoint.step >= o.end_step) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the objective ", Quoted(objective.name), " has summed the gradients of ", *held,
      " runs since its last update, but with accumulate ", o.accumulate, " and period ", o.period,
      " it would have summed ", implied, ", so its next update would be of the wrong size. Go on ",
      "unchanged to a step that ends an update under both settings, and change them there"));
}

// The sums exist only while `accumulate` is above 1, and hold zeros between two updates.
void MatchEmptySums(const Trainer& trainer, const Objective& objective, Checkpoint& checkpoint) {
  const bool is_over = checkpoint.step >= objective.optimization.end_step;
  if (Count(checkpoint, RunsKey(objective.name)) != 0 && !is_over) return;
  const auto is_sum = [prefix = "optimize/" + objective.name + "/"](const std::string& name) {
    return name.starts_with(prefix) && name.substr(name.rfind('/')).starts_with("/accumulated");
  };
  if (objective.optimization.accumulate == 1) {
    std::erase_if(checkpoint.variables, [&](const auto& entry) { return is_sum(entry.first); });
  }
  for (const Variable& variable : trainer.graph().variables()) {
    if (is_sum(variable.name())) {
      checkpoint.variables.try_emplace(variable.name(), variable.dtype(), variable.shape());
    }
  }
}

// Whoever gives a run a new rate means that rate, not what a plateau had made of the old one.
absl::Status FollowNewSchedule(const Checkpoint& checkpoint, Trainer& trainer,
                               const std::string& objective) {
  const auto noted = checkpoint.state.find(ScheduleKey(objective));
  if (noted == checkpoint.state.end()) return absl::OkStatus();
  BELFRY_ASSIGN_OR_RETURN(const RateControl control, RateControl::Of(trainer, objective));
  BELFRY_ASSIGN_OR_RETURN(const bool is_overridden, control.IsOverridden());
  BELFRY_ASSIGN_OR_RETURN(const double scheduled, control.ScheduledRate());
  // Devices differ in the last bits of a cosine.
  if (!is_overridden || std::abs(scheduled - noted->second) <= 1e-6 * scheduled) {
    return absl::OkStatus();
  }
  BELFRY_ASSIGN_OR_RETURN(const double lowered, control.Rate());
  Log(absl::StrCat(objective, "/learning_rate follows its new schedule, and is ", scheduled,
                   " rather than the ", lowered, " that earlier changes would make it."));
  return control.DropOverride();
}

}  // namespace

void NoteBatching(const Batching& batching, Checkpoint& checkpoint) {
  checkpoint.state.try_emplace(kBatchSizeKey, batching.batch_size);
  checkpoint.state.try_emplace(kPassKey, batching.batches_per_pass);
}

void NoteAccumulation(const std::vector<Objective>& objectives, Checkpoint& checkpoint) {
  for (const Objective& objective : objectives) {
    checkpoint.state.try_emplace(RunsKey(objective.name),
                                 AccumulatedRuns(objective.optimization, checkpoint.step));
  }
}

absl::Status NoteSchedules(Trainer& trainer, Checkpoint& checkpoint) {
  for (const Objective& objective : trainer.objectives()) {
    BELFRY_ASSIGN_OR_RETURN(const RateControl control, RateControl::Of(trainer, objective.name));
    BELFRY_ASSIGN_OR_RETURN(const bool is_overridden, control.IsOverridden());
    if (!is_overridden) continue;
    BELFRY_ASSIGN_OR_RETURN(const double scheduled, control.ScheduledRate());
    checkpoint.state.try_emplace(ScheduleKey(objective.name), scheduled);
  }
  return absl::OkStatus();
}

void NoteOtherSchedule(std::string_view objective, Checkpoint& checkpoint) {
  checkpoint.state.try_emplace(ScheduleKey(objective), -1);
}

absl::StatusOr<int64_t> Resume(Checkpoint checkpoint, Trainer& trainer, const Batching& batching) {
  const bool has_weights = HasWeightsOf(trainer, checkpoint);
  for (const Objective& objective : trainer.objectives()) {
    // Another model is the greater fault, which restoring names.
    if (has_weights) BELFRY_RETURN_IF_ERROR(CheckAccumulation(checkpoint, objective));
    MatchEmptySums(trainer, objective, checkpoint);
  }
  BELFRY_RETURN_IF_ERROR(RestoreVariables(checkpoint, trainer.session()));
  for (const Objective& objective : trainer.objectives()) {
    BELFRY_RETURN_IF_ERROR(FollowNewSchedule(checkpoint, trainer, objective.name));
  }
  return ConvertPosition(checkpoint, batching);
}

}  // namespace belfry::internal
