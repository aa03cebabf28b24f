// How a picture becomes a model's input, as data that runs and exports can hold.
#ifndef BELFRY_TASKS_PICTURES_PREPROCESSING_H_
#define BELFRY_TASKS_PICTURES_PREPROCESSING_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "belfry/data/augment_trace.h"
#include "belfry/data/picture.h"

namespace belfry::internal {

struct Preprocessing {
  PictureFormat format;  // In which a file is read.
  std::vector<PictureStep> steps;
  // By channel: the input is (level - mean) / deviation, for levels from 0 to 1. Empty leaves the
  // usual, which is [-1, 1] for floats and the bytes for integers.
  std::vector<double> mean;
  std::vector<double> deviation;
  int64_t size_multiple = 1;

  // To the first tensor of each of `pictures`, which were read in `format`.
  DataFlow Apply(const DataFlow& pictures) const;
};

// By the names of inputs. Nothing stands for what only the model's code can do.
using PreprocessingByInput = std::map<std::string, std::optional<Preprocessing>>;

// As the JSON that docs/export.md describes.
std::string FormatPreprocessing(const PreprocessingByInput& inputs);
absl::StatusOr<PreprocessingByInput> ParsePreprocessing(std::string_view json);

// What pictures are converted to for an input [batch, height, width, channels].
ImageFormat FormatOf(const Shape& input, ResizeFit fit);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_PREPROCESSING_H_
