// `predict` on arrays, which serves a model of any task.
#ifndef BELFRY_JOBS_ARRAY_PREDICTION_H_
#define BELFRY_JOBS_ARRAY_PREDICTION_H_

#include <filesystem>
#include <string>
#include <vector>

#include "belfry/serving/export.h"

namespace belfry::internal {

// Whether that file holds arrays, by its name.
bool IsArrayFile(const std::filesystem::path& path);

// Feeds each tensor of the first tower that `ports` needs from the array of its name in `in`, and
// writes each output under its name. All rows run as one batch.
absl::Status PredictArrays(const Inference& inference, const ExportOptions& ports,
                           const std::filesystem::path& in, const std::filesystem::path& out);

// The same for an ONNX model, which is imported for just these arrays. So its operators may take
// their sizes, and the values of short ones, for constants.
absl::Status PredictArraysByOnnx(const std::filesystem::path& file, const DeviceName& device,
                                 const std::filesystem::path& in, const std::filesystem::path& out);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_ARRAY_PREDICTION_H_
