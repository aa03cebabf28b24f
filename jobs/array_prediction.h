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

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_ARRAY_PREDICTION_H_
