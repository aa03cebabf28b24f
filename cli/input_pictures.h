// Picture files, prepared for `predict`.
#ifndef BELFRY_CLI_INPUT_PICTURES_H_
#define BELFRY_CLI_INPUT_PICTURES_H_

#include <string>
#include <vector>

#include "belfry/cli/job.h"

namespace belfry::internal {

// An entry for each path, whose first tensor is the picture in the shape of the model's input.
DataFlow Fitted(const Job& job, const std::vector<std::string>& paths);

// The same, but they pass through the recipe's own Samples() as its test part, with whatever that
// crops or scales. If it does not take them from OpenDataset(), one for one, they are only fitted.
DataFlow AsTestSamples(const Job& job, const std::vector<std::string>& paths);

// `result`, which the model made of the picture at `path`, with that picture's transparency.
// It is u8, or f32 in [-1, 1], which it stays if the picture is opaque.
absl::StatusOr<Tensor> WithAlphaOf(const Job& job, const std::string& path, const Tensor& result);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_INPUT_PICTURES_H_
