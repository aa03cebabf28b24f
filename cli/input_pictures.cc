#include "belfry/cli/input_pictures.h"

#include "belfry/base/log.h"
#include "belfry/cli/batches.h"
#include "belfry/data/image_files.h"

namespace belfry::internal {

namespace {

// Scaled as the run's training pictures were.
DataFlow FlowOf(const Job& job, ImageFiles files, const ImageFormat& format) {
  return ImageFileFlow(std::move(files), /*base=*/{}, {format});
}

}  // namespace

DataFlow Fitted(const Job& job, const std::vector<std::string>& paths) {
  const DataRequest& request = job.data.request;
  ImageFormat format = FormatOf(request.inputs[0].shape, request.options.format.fit);
  format.content = ImageContent::kPicture;
  format.keep_depth = IsFloat(request.inputs[0].dtype);
  return FlowOf(job, {.paths = paths}, format);
}

DataFlow AsTestSamples(const Job& job, const std::vector<std::string>& paths) {
  if (!job.model.has_own_code || paths.empty()) return Fitted(job, paths);
  DataRequest request = job.data.request;
  bool is_opened = false;
  if (request.path.empty()) request.path = paths[0];
  request.cache_bytes = 0;
  request.options.split = DataSplit::kTest;
  request.options.test_part = [&](const DatasetOptions& options) {
    is_opened = true;
    ImageFiles files{.paths = paths};
    if (options.labels != LabelUse::kIgnore) files.labels.values.resize(paths.size());
    return Dataset{.samples = FlowOf(job, std::move(files), options.format), .num_classes = 1};
  };
  const absl::StatusOr<Dataset> data = job.model.recipe->Samples(request);
  if (is_opened && data.ok() && data->samples.size() == std::ssize(paths)) return data->samples;
  Log(absl::StrCat("Warning: the model's Samples() does not take these pictures one for one from ",
                   "OpenDataset(), so they are only fitted to its input.",
                   data.ok() ? "" : " It says: ", data.status().message()));
  return Fitted(job, paths);
}

}  // namespace belfry::internal
