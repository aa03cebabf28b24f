#include "belfry/cli/input_pictures.h"

#include <algorithm>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/batches.h"
#include "belfry/data/image_files.h"
#include "belfry/formats/pixels.h"

namespace belfry::internal {

namespace {

// Scaled as the run's training pictures were.
DataFlow FlowOf(const Job& job, ImageFiles files, const ImageFormat& format) {
  const auto& sources = job.data.record->sources;
  PictureFormat scaled{format};
  if (!sources.empty()) {
    scaled.range = sources[0].pixel_range.value_or(kByteRange);
    scaled.has_fine_levels = sources[0].has_fine_levels;
  }
  return ImageFileFlow(std::move(files), /*base=*/{}, scaled);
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

absl::StatusOr<Tensor> WithAlphaOf(const Job& job, const std::string& path, const Tensor& result) {
  const DataRequest& request = job.data.request;
  ImageFormat format = FormatOf(request.inputs[0].shape, request.options.format.fit);
  if (format.channels == 4 || result.shape()[2] == 4) return result;
  format.channels = 4;
  format.content = ImageContent::kPicture;
  BELFRY_ASSIGN_OR_RETURN(const Picture given, ReadPicture(path, {format}));
  if (IsOpaque(given.pixels)) return result;
  BELFRY_ASSIGN_OR_RETURN(const Tensor scaled,
                          ResizeImage(given.pixels, result.shape()[0], result.shape()[1]));
  BELFRY_ASSIGN_OR_RETURN(Tensor rgba,
                          ConvertChannels(result.dtype() == kU8 ? result : ToPixels(result), 4));
  const std::span<const uint8_t> alphas = scaled.values<uint8_t>();
  const std::span<uint8_t> values = rgba.values<uint8_t>();
  for (size_t at = 0; at < values.size(); at += 4) {
    const int alpha = values[at + 3] = alphas[at + 3];
    // The model saw the picture over white, which is taken out again.
    for (uint8_t& color : values.subspan(at, 3)) {
      color = alpha == 0 ? 0 : std::max(255 - ((255 - color) * 255 + alpha / 2) / alpha, 0);
    }
  }
  return rgba;
}

}  // namespace belfry::internal
