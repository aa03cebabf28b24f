#include "belfry/cli/batches.h"

#include <algorithm>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/commands.h"
#include "belfry/data/augment.h"
#include "belfry/data/fashion_mnist.h"

namespace belfry {
namespace internal {
namespace {

bool IsPicture(const InputSpec& input) { return input.shape.rank() == 4; }

DataFlow ToInputTypes(const DataFlow& batches, const InputSpecs& inputs, bool keeps_bytes = false) {
  return batches.Map([inputs, keeps_bytes](const Datapoint& given) -> absl::StatusOr<Datapoint> {
    if (given.size() != inputs.size()) {
      return Invalid("a sample has ", given.size(), " tensors, but the model has ", inputs.size(),
                     " inputs");
    }
    Datapoint batch(given.size());
    for (size_t i = 0; i < given.size(); ++i) {
      const bool stays = keeps_bytes && given[i].dtype() == kU8 && inputs[i].dtype == kF32;
      BELFRY_ASSIGN_OR_RETURN(batch[i], ToInputType(given[i], stays ? kU8 : inputs[i].dtype));
    }
    return batch;
  });
}

// Enough passes over `samples` for one batch.
DataFlow AtLeast(int64_t count, const DataFlow& samples) {
  return samples.size() >= count ? samples : samples.Repeat((count - 1) / samples.size() + 1);
}

}  // namespace

absl::StatusOr<Dataset> OpenSamples(const Job& job, DataSplit split) {
  BELFRY_RETURN_IF_ERROR(job.data.obstacle);
  DataRequest request = job.data.request;
  request.options.split = split;
  if (job.data.is_fashion_mnist) {
    BELFRY_ASSIGN_OR_RETURN(request.path, FashionMnistFolder());
  }
  const DataRecordScope scope(*job.data.record, job.data.use);
  absl::StatusOr<Dataset> dataset = job.model.recipe->Samples(request);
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
  if (job.data.is_fashion_mnist) {
    dataset->class_names = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
                            "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};
  }
  if (dataset->description.empty()) dataset->description = absl::StrCat(size, " samples");
  Log(absl::StrCat(split == DataSplit::kTrain ? "Data: " : "Test data: ", dataset->description,
                   from, "."));
  return dataset;
}

DataFlow Limited(const DataFlow& samples, int64_t limit) {
  return limit > 0 && limit < samples.size() ? samples.Shuffle().Take(limit) : samples;
}

ImageFormat FormatOf(const Shape& input, ResizeFit fit) {
  const bool is_fixed = input[1] != kAny && input[2] != kAny;
  return {.height = is_fixed ? input[1] : 0,
          .width = is_fixed ? input[2] : 0,
          .channels = static_cast<int>(input[3]),
          .fit = fit};
}

absl::StatusOr<Tensor> ToInputType(Tensor value, DType dtype) {
  if (value.dtype() == kU8 && IsFloat(dtype)) {
    RandomStream unused(0);
    BELFRY_RETURN_IF_ERROR(augment::ToFloat().apply({&value, 1}, unused));
  }
  return value.dtype() == dtype ? value : value.Cast(dtype);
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
      if (IsPicture(inputs[i])) pictures.push_back(i);
    }
    flow = flow.Augment(job.data.augmentors, pictures);
  }
  return ToInputTypes(flow.BatchRows(job.batch_size, rows.first, rows.count), inputs, keeps_bytes)
      .Repeat();
}

int64_t BatchesPerPass(int64_t samples, int64_t batch_size) {
  return std::max<int64_t>(samples / batch_size, 1);
}

DataFlow OrderedBatches(const Job& job, const DataFlow& samples, int64_t batch_size) {
  return ToInputTypes(samples.Batch(batch_size, Remainder::kKeep), job.data.request.inputs);
}

}  // namespace internal

absl::StatusOr<Dataset> Recipe::Samples(const DataRequest& request) const {
  const InputSpecs& inputs = request.inputs;
  const bool labelled = inputs.size() == 2 && inputs[1].shape.rank() == 1;
  if ((inputs.size() != 1 && !labelled) || !internal::IsPicture(inputs[0])) {
    return internal::WrongCall(
        Invalid("the model's inputs are not pictures, [batch, height, width, channels], with or ",
                "without labels, [batch]; derive it from Recipe too, and override Samples()"));
  }
  if (request.path.empty()) {
    return internal::WrongCall(Invalid("the configuration has no data.path; give it with --data"));
  }
  DatasetOptions options = request.options;
  options.format = internal::FormatOf(inputs[0].shape, options.format.fit);
  options.format.keep_depth = IsFloat(inputs[0].dtype);
  options.labels = labelled ? LabelUse::kRequire : LabelUse::kIgnore;
  BELFRY_ASSIGN_OR_RETURN(Dataset dataset, OpenDataset(request.path, options));
  if (request.cache_bytes > 0) dataset.samples = dataset.samples.Cache(request.cache_bytes);
  return dataset;
}

}  // namespace belfry
