#include "belfry/tasks/task.h"

#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/wrong_call.h"
#include "belfry/tasks/model_batches.h"

namespace belfry {
namespace {

absl::Status Lacks(const Task& task, std::string_view what) {
  return internal::WrongCall(
      Invalid("the task ", internal::Quoted(task.kind()), " has no ", what, " in this program"));
}

}  // namespace

// An export takes its noise as inputs.
absl::StatusOr<Tensor> TaskModel::Draw(const std::string& tensor, int64_t count,
                                       int64_t draw) const {
  Datapoint batch;
  for (const InputSpec& input : request.inputs) {
    Tensor& fed = batch.emplace_back(input.dtype, internal::WithKnownSizes(input.shape, count));
    const auto noise = notes.find("noise/" + input.name);
    if (noise == notes.end() || input.dtype != kF32) continue;
    RandomStream random(DeriveKey(0, input.name), draw);
    const bool is_normal = noise->second == "normal";
    for (float& value : fed.values<float>()) value = is_normal ? random.Normal() : random.Uniform();
  }
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> drawn, inference.Run(batch, {tensor}, draw));
  return drawn[0];
}

absl::StatusOr<Dataset> Task::Samples(const DataRequest& /*request*/) const {
  return Lacks(*this, "reader of data");
}

absl::StatusOr<Dataset> Task::SamplesByNotes(const DataRequest& /*request*/) const {
  return absl::UnimplementedError("the notes do not tell how the data is read");
}

absl::Status Task::Sample(const TaskModel& /*model*/, const SampleRequest& /*request*/) const {
  return Lacks(*this, "`sample`");
}

absl::Status Task::Predict(const TaskModel& /*model*/, const PredictRequest& /*request*/) const {
  return Lacks(*this, "`predict` but on arrays");
}

absl::StatusOr<Scores> Task::Score(const TaskModel& /*model*/, const ScoreRequest& request) const {
  if (!request.features.empty()) return Lacks(*this, "use for --features");
  return Scores();
}

}  // namespace belfry
