#include "belfry/tasks/pictures/picture_task.h"

#include <algorithm>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/pictures/grids.h"
#include "belfry/tasks/pictures/own_samples.h"
#include "belfry/tasks/pictures/picture_function.h"
#include "belfry/tasks/tensor_names.h"
#include "belfry/trainers/loop/callbacks.h"

namespace belfry::internal {
namespace {

constexpr char kPreprocessingNote[] = "preprocessing";
constexpr char kReadsPlainlyNote[] = "reads_data_plainly";

// [batch, height, width, channels]
bool TakesPictures(const InputSpec& input) {
  return input.shape.rank() == 4 && CheckFormat(FormatOf(input.shape, ResizeFit::kCrop)).ok();
}

bool ArePicturesAndPerhapsLabels(const InputSpecs& inputs) {
  const bool labelled =
      inputs.size() == 2 &&
      (inputs[1].shape.rank() == 1 || (inputs[1].shape.rank() == 2 && IsFloat(inputs[1].dtype)));
  return (inputs.size() == 1 || labelled) && inputs[0].shape.rank() == 4;
}

absl::StatusOr<Dataset> OpenAs(const DataRequest& request, const ImageFormat& format) {
  if (request.path.empty()) {
    return WrongCall(Invalid("the configuration has no data.path; give it with --data"));
  }
  DatasetOptions options = request.options;
  options.format = format;
  options.labels = request.inputs.size() == 2 ? LabelUse::kRequire : LabelUse::kIgnore;
  BELFRY_ASSIGN_OR_RETURN(Dataset dataset, OpenDataset(request.path, options));
  if (request.cache_bytes > 0) dataset.samples = dataset.samples.Cache(request.cache_bytes);
  return dataset;
}

}  // namespace

absl::StatusOr<Dataset> OpenPictures(const DataRequest& request) {
  if (!ArePicturesAndPerhapsLabels(request.inputs)) {
    return WrongCall(Invalid(
        "the model's inputs are not pictures, [batch, height, width, channels], with or ",
        "without labels, [batch]; derive it from Recipe too, and override Samples() or GetTask()"));
  }
  ImageFormat format = FormatOf(request.inputs[0].shape, request.options.format.fit);
  format.keep_depth = IsFloat(request.inputs[0].dtype);
  return OpenAs(request, format);
}

absl::Status PictureTask::Recall(const TaskNotes& notes) {
  if (!notes.contains(kPreprocessingNote)) return absl::OkStatus();
  BELFRY_ASSIGN_OR_RETURN(recalled_, ParsePreprocessing(notes.at(kPreprocessingNote)));
  reads_plainly_ = notes.contains(kReadsPlainlyNote);
  return absl::OkStatus();
}

TaskNotes PictureTask::Describe(const TaskModel& model) const {
  const InputSpecs& inputs = model.request.inputs;
  PreprocessingByInput described;
  bool reads_plainly = own_samples_ == OwnSamples::kAbsent && reads_plainly_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!TakesPictures(inputs[i])) continue;
    std::optional<Preprocessing>& known = described[inputs[i].name] = Known(model, i);
    if (known || own_samples_ != OwnSamples::kPresent || i > 0) continue;
    if (const std::optional<Probed> probed = ProbeOwnSamples(model, Usual(model, i))) {
      known = probed->preprocessing;
      reads_plainly = probed->reads_plainly && ArePicturesAndPerhapsLabels(inputs);
    }
  }
  TaskNotes notes;
  if (!described.empty()) notes[kPreprocessingNote] = FormatPreprocessing(described);
  if (!inputs.empty() && described.contains(inputs[0].name) && !described.at(inputs[0].name) &&
      (model.Names(kLogits) || model.Names(kFeatures))) {
    notes["caveat"] =
        "The model's Samples() prepares its pictures by code that an export cannot hold, so "
        "whoever uses it must do the same.";
  }
  if (reads_plainly) notes[kReadsPlainlyNote] = "true";
  return notes;
}

absl::StatusOr<Dataset> PictureTask::SamplesByNotes(const DataRequest& request) const {
  const auto known =
      request.inputs.empty() ? recalled_.end() : recalled_.find(request.inputs[0].name);
  if (request.options.split != DataSplit::kTest || !reads_plainly_ || known == recalled_.end() ||
      !known->second) {
    return Task::SamplesByNotes(request);
  }
  BELFRY_ASSIGN_OR_RETURN(Dataset dataset, OpenAs(request, known->second->format.image));
  Log("This program lacks the model's Samples(), so the pictures are resized, cropped and scaled "
      "as the run has noted.");
  dataset.samples = known->second->Apply(dataset.samples);
  return dataset;
}

absl::StatusOr<CallbackPtr> PictureTask::Preview(const TaskModel& model, int64_t count) const {
  if (model.Names(kSamples)) {
    BELFRY_ASSIGN_OR_RETURN(const Sampler sampler, Sampler::Of(model));
    return SampleWriter([sampler, count] { return sampler.Grid(count); });
  }
  if (!model.Names(kPrediction)) return nullptr;
  const auto remark = [] {
    Log("No data is held out, so the grids show pictures that the model trains on.");
  };
  BELFRY_ASSIGN_OR_RETURN(const Dataset shown, OpenHeldOutOrAll(model, remark));
  BELFRY_RETURN_IF_ERROR(PictureFunction::Of(model.inference, kPrediction).status());
  return SampleWriter(
      [&model, samples = shown.samples, count] { return ComparisonGrid(model, samples, count); });
}

ExportOptions PictureTask::Exported(const TaskModel& model) const {
  ExportOptions options;
  for (const char* name : {kSamples, kPrediction, kReversePrediction, kLogits, kFeatures}) {
    if (model.Names(name)) options.outputs.emplace_back(name);
  }
  if (model.Names(kNoise)) options.inputs = {kNoise};
  return options;
}

Preprocessing PictureTask::Usual(const TaskModel& model, size_t input) const {
  const InputSpec& spec = model.request.inputs[input];
  Preprocessing usual{.format = {FormatOf(spec.shape, model.request.options.format.fit)},
                      .size_multiple = std::max<int64_t>(model.recipe->SizeMultiple(), 1)};
  usual.format.image.content = ImageContent::kPicture;
  usual.format.image.keep_depth = IsFloat(spec.dtype);
  if (record_ && !record_->sources.empty()) {
    const DataDecisions& source = record_->sources[std::min(input, record_->sources.size() - 1)];
    usual.format.range = source.pixel_range.value_or(kByteRange);
    usual.format.has_fine_levels = source.has_fine_levels;
  }
  return usual;
}

std::optional<Preprocessing> PictureTask::Known(const TaskModel& model, size_t input) const {
  const auto recalled = recalled_.find(model.request.inputs[input].name);
  const bool is_usual = own_samples_ == OwnSamples::kNone || model.Names(kPrediction);
  if (recalled != recalled_.end() &&
      (!record_ || (own_samples_ == OwnSamples::kAbsent && !is_usual))) {
    return recalled->second;
  }
  return is_usual ? std::optional(Usual(model, input)) : std::nullopt;
}

}  // namespace belfry::internal
