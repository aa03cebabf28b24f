// Opens pictures in any of the forms that people keep them in.
#ifndef BELFRY_DATA_DATASET_H_
#define BELFRY_DATA_DATASET_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/data/dataflow.h"
#include "belfry/data/resize.h"

namespace belfry {

// A mask's values are classes: a palette picture gives its indices, and resizing mixes none.
enum class ImageContent {
  kAuto,  // A picture; but the second of a pair, read with one channel, may be a mask.
  kPicture,
  kMask,
};

// What each picture is converted to.
struct ImageFormat {
  int64_t height = 0;  // With both 0, pictures keep their sizes.
  int64_t width = 0;
  int channels = 3;  // 1, 3 or 4.
  ResizeFit fit = ResizeFit::kCrop;
  ResizeFilter filter = ResizeFilter::kBilinear;
  ImageContent content = ImageContent::kAuto;
  // Whether data of more than 8 bits comes as f32 in [-1, 1], rather than rounded to u8.
  bool keep_depth = false;
};

enum class DataSplit { kTrain, kTest };

enum class LabelUse { kIfPresent, kRequire, kIgnore };

struct Dataset;

struct DatasetOptions {
  ImageFormat format;
  DataSplit split = DataSplit::kTrain;
  LabelUse labels = LabelUse::kIfPresent;
  // For data without a test part of its own: the share of it that is set aside as one. Which
  // samples those are depends on their names, not on their order or a seed. At 1 all of it is the
  // test part.
  double holdout = 0;
  // The classes that a model knows, by label. Data with another is refused. If empty, those of the
  // data are numbered in sorted order.
  std::vector<std::string> class_names;
  // If set, gives the test part in place of the path. `predict` hands a model its pictures so.
  std::function<Dataset(const std::filesystem::path&, const DatasetOptions&)> test_part;
};

struct Dataset {
  // {u8[height, width, channels]}, and with labels an i32 scalar as well; in a fixed order. A
  // picture that is missing or broken is skipped when it is read.
  DataFlow samples;
  int num_classes = 0;                   // One more than the highest label; 0 without labels.
  std::vector<std::string> class_names;  // Empty if the labels are numbers.
  std::string description;               // For a log, as in "60000 pictures in 10 classes (IDX)".
};

// Takes a folder of IDX files, CIFAR files or pictures, or one file: IDX, CIFAR, npy, npz, or a
// list of pictures. docs/data.md has the rules. Data with no usable picture is an error, and so is
// the test split of data that has none, with the code FailedPrecondition.
absl::StatusOr<Dataset> OpenDataset(const std::filesystem::path& path,
                                    const DatasetOptions& options = {});

// Samples of two pictures, whose paths within the two folders agree up to the extension. One that
// has no partner is skipped, and so is a pair that cropping would put out of register.
absl::StatusOr<DataFlow> OpenImagePairs(const std::filesystem::path& first_folder,
                                        const std::filesystem::path& second_folder,
                                        const ImageFormat& first_format = {},
                                        const ImageFormat& second_format = {});

// One of the two parts that DatasetOptions::holdout makes, for samples that come from elsewhere.
// If their names lie in folders such as train and test, those are the parts. Otherwise a share of 0
// leaves no test part, which is FailedPrecondition.
absl::StatusOr<DataFlow> HoldOut(const DataFlow& samples, double share, DataSplit split);

}  // namespace belfry

#endif  // BELFRY_DATA_DATASET_H_
