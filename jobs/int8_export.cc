#include "belfry/jobs/int8_export.h"

#include "absl/strings/str_format.h"
#include "belfry/base/status.h"
#include "belfry/data/input_source.h"
#include "belfry/serving/calibration.h"
#include "belfry/serving/predictor.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/tensor_names.h"

namespace belfry::internal {
namespace {

constexpr int64_t kCalibrationSamples = 256;
constexpr int64_t kComparedSamples = 10'000;
constexpr int64_t kBatchSize = 16;

absl::Status ForEachBatch(const TaskModel& model, const Dataset& data, int64_t limit,
                          absl::FunctionRef<absl::Status(const Datapoint&)> visit) {
  const InputSpecs& inputs = model.request.inputs;
  const auto has_any_size = [](const InputSpec& input) {
    return std::ranges::count(input.shape, kAny) > 1;
  };
  const int64_t batch_size = std::ranges::any_of(inputs, has_any_size) ? 1 : kBatchSize;
  BELFRY_ASSIGN_OR_RETURN(
      InputSource source,
      FeedInput(OrderedBatches(inputs,
                               Limited(data.samples, batch_size == 1 ? limit / kBatchSize : limit),
                               batch_size),
                /*seed=*/0));
  while (true) {
    BELFRY_ASSIGN_OR_RETURN(const std::optional<Datapoint> batch, source.Next());
    if (!batch) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(visit(*batch));
  }
}

std::vector<std::string> NamesOf(const InputSpecs& ports) {
  std::vector<std::string> names;
  for (const InputSpec& port : ports) names.push_back(port.name);
  return names;
}

}  // namespace

absl::StatusOr<std::vector<Datapoint>> CalibrationBatches(const TaskModel& model) {
  BELFRY_ASSIGN_OR_RETURN(const Dataset data, model.open(DataSplit::kTrain));
  std::vector<Datapoint> batches;
  BELFRY_RETURN_IF_ERROR(
      ForEachBatch(model, data, kCalibrationSamples, [&](const Datapoint& batch) {
        batches.push_back(batch);
        return absl::OkStatus();
      }));
  if (batches.empty()) return Invalid("the data has no sample to calibrate on");
  return batches;
}

absl::StatusOr<std::string> CompareExport(const TaskModel& model,
                                          const std::filesystem::path& path) {
  BELFRY_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Load(path));
  bool is_held_out = true;
  BELFRY_ASSIGN_OR_RETURN(const Dataset data,
                          OpenHeldOutOrAll(model, [&] { is_held_out = false; }));
  const std::vector<std::string> outputs = NamesOf(predictor.outputs());
  const size_t logits = std::ranges::find(outputs, kLogits) - outputs.begin();
  const InputSpecs& ports = model.request.inputs;
  const bool classifies = logits < outputs.size() &&
                          predictor.outputs()[logits].shape.rank() == 2 && ports.size() > 1 &&
                          ports[1].shape.rank() <= 2;

  RelativeError error;
  int64_t samples = 0;
  int64_t right_before = 0;
  int64_t right_after = 0;
  int64_t same = 0;
  BELFRY_RETURN_IF_ERROR(
      ForEachBatch(model, data, kComparedSamples, [&](const Datapoint& batch) -> absl::Status {
        BELFRY_ASSIGN_OR_RETURN(const Datapoint inputs,
                                model.inference.Run(batch, NamesOf(predictor.inputs()), samples));
        BELFRY_ASSIGN_OR_RETURN(const Datapoint before,
                                model.inference.Run(batch, outputs, samples));
        BELFRY_ASSIGN_OR_RETURN(const Datapoint after, predictor.Run(inputs));
        error.Add(after, before);
        samples += batch[0].shape()[0];
        for (int64_t i = 0; classifies && i < batch[0].shape()[0]; ++i) {
          const int64_t old_class = ClassOf(before[logits], i);
          const int64_t new_class = ClassOf(after[logits], i);
          right_before += old_class == ClassOf(batch[1], i) ? 1 : 0;
          right_after += new_class == ClassOf(batch[1], i) ? 1 : 0;
          same += old_class == new_class ? 1 : 0;
        }
        return absl::OkStatus();
      }));
  std::string text =
      absl::StrFormat("On %d %s samples, the outputs move by %.2g%% of their deviation.", samples,
                      is_held_out ? "held-out" : "training", 100 * error.value());
  if (!classifies || samples == 0) return text;
  const double percent = 100.0 / samples;
  return absl::StrFormat(
      "%s\nThe accuracy goes from %.2f%% to %.2f%%, and %.2f%% keep their class.", text,
      right_before * percent, right_after * percent, same * percent);
}

}  // namespace belfry::internal
