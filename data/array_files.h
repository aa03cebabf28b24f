// Data sets that come as arrays: IDX, CIFAR, npy and npz.
#ifndef BELFRY_DATA_ARRAY_FILES_H_
#define BELFRY_DATA_ARRAY_FILES_H_

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "belfry/data/data_record.h"
#include "belfry/data/dataset.h"
#include "belfry/formats/array_reader.h"

namespace belfry::internal {

// As the files hold them.
struct ImageArrays {
  ArrayReader images;
  std::optional<Tensor> labels;
  std::string kind;
  // Whether these are the wanted one of a training and a test part, rather than all there is.
  bool is_split = false;
};

// `files` are those of `folder`. Nothing if they are no such data set.
absl::StatusOr<std::optional<ImageArrays>> ReadArrayFolder(const std::filesystem::path& folder,
                                                           const std::vector<std::string>& files,
                                                           const DatasetOptions& options);
// Nothing if the file is of none of these formats.
absl::StatusOr<std::optional<ImageArrays>> ReadArrayFile(const std::filesystem::path& path,
                                                         const DatasetOptions& options,
                                                         const DataContext& context);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_ARRAY_FILES_H_
