#include "belfry/jobs/job_data.h"

#include <algorithm>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/data/fashion_mnist.h"
#include "belfry/data/jargon_file.h"
#include "belfry/data/seattle_weather.h"
#include "belfry/tasks/model_batches.h"

namespace belfry::internal {
namespace {

const std::vector<NamedDataset> kDatasets = {
    {"fashion-mnist",
     FashionMnistFolder,
     {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag",
      "Ankle boot"}},
    {"jargon-file", JargonFile},
    {"seattle-weather", SeattleWeatherFile}};

absl::StatusOr<Dataset> AskForSamples(const Job& job, const DataRequest& request) {
  const DataRecordScope scope(*job.data.record, job.data.use);
  if (job.model.own_code.samples && !job.lacked_code.samples)
    return job.model.recipe->Samples(request);
  if (!job.lacked_code.samples || job.may_lack_code) return job.task->Samples(request);
  absl::StatusOr<Dataset> noted = job.task->SamplesByNotes(request);
  return absl::IsUnimplemented(noted.status()) ? LackOfCode(job, "its data") : noted;
}

// Enough passes over `samples` for one batch.
DataFlow AtLeast(int64_t count, const DataFlow& samples) {
  return samples.size() >= count ? samples : samples.Repeat((count - 1) / samples.size() + 1);
}

}  // namespace

const NamedDataset* FindDataset(std::string_view name) {
  const auto found = std::ranges::find(kDatasets, name, &NamedDataset::name);
  return found == kDatasets.end() ? nullptr : &*found;
}

const NamedDataset* ReadNamedDataset(const Config& section, std::string_view key) {
  std::vector<std::string> names = {"none"};
  for (const NamedDataset& dataset : kDatasets) names.push_back(dataset.name);
  return FindDataset(section.Choice(key, names));
}

absl::StatusOr<DataRequest> RequestFor(const Job& job, DataSplit split) {
  DataRequest request = job.data.request;
  request.options.split = split;
  if (job.data.dataset != nullptr) {
    BELFRY_ASSIGN_OR_RETURN(request.path, job.data.dataset->fetch());
  }
  return request;
}

absl::StatusOr<Dataset> OpenSamples(const Job& job, DataSplit split) {
  BELFRY_ASSIGN_OR_RETURN(const DataRequest request, RequestFor(job, split));
  absl::StatusOr<Dataset> dataset = AskForSamples(job, request);
  if (job.data.use.holds_out_more && absl::IsInvalidArgument(dataset.status()))
    return WrongCall(dataset.status());
  BELFRY_RETURN_IF_ERROR(WrongCallIfNotFound(dataset.status()));
  BELFRY_RETURN_IF_ERROR(dataset->samples.status());

  const std::string from = request.path.empty() ? "" : " from " + request.path.string();
  const int64_t size = dataset->samples.size();
  if (size == 0) return Invalid("there are no samples", from);
  if (size == DataFlow::kEndless) return Invalid("Recipe::Samples() must give one pass, and end");
  if (const int64_t classes = job.model.recipe->NumClasses();
      classes > 0 && dataset->num_classes > classes) {
    return WrongCall(Invalid("the data", from, " has ", dataset->num_classes,
                             " classes, but the model is configured for ", classes));
  }
  if (job.data.dataset != nullptr) dataset->class_names = job.data.dataset->class_names;
  if (dataset->description.empty()) dataset->description = absl::StrCat(size, " samples");
  Log(absl::StrCat(split == DataSplit::kTrain ? "Data: " : "Test data: ", dataset->description,
                   from, "."));
  return dataset;
}

absl::Status LackOfCode(const Job& job, std::string_view what) {
  return WrongCall(
      Invalid("the model ", job.model_name, " has code of its own for ", what,
              ", which this program lacks. To go without, which may change the results, "
              "set trainer.without_recipe to true"));
}

DataFlow TrainingBatches(const Job& job, const DataFlow& samples, RowRange rows, bool keeps_bytes) {
  const InputSpecs& inputs = job.data.request.inputs;
  if (samples.size() < job.batch_size) {
    Log(absl::StrCat("There are ", samples.size(), " samples for batches of ", job.batch_size,
                     ", so a batch holds some of them more than once."));
  }
  DataFlow flow = AtLeast(job.batch_size, samples.Shuffle());
  if (!job.data.augmentors.empty()) {
    std::vector<int> pictures;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i].shape.rank() == 4) pictures.push_back(i);
    }
    flow = flow.Augment(job.data.augmentors, pictures);
  }
  if (const Mixing& mixing = job.data.mixing;
      mixing.mixup.probability + mixing.cutmix.probability > 0) {
    flow = MixSamples(flow, mixing, inputs.size() == 2 ? ClassesOf(inputs[1]) : 0);
  }
  return ToInputTypes(flow.BatchRows(job.batch_size, rows.first, rows.count), inputs, keeps_bytes)
      .Repeat();
}

int64_t BatchesPerPass(int64_t samples, int64_t batch_size) {
  return std::max<int64_t>(samples / batch_size, 1);
}

}  // namespace belfry::internal
