// Flows over picture files.
#ifndef BELFRY_DATA_IMAGE_FILES_H_
#define BELFRY_DATA_IMAGE_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "belfry/data/dataset.h"
#include "belfry/data/folder_listing.h"

namespace belfry::internal {

struct ImageFiles {
  std::filesystem::path root;
  std::vector<std::string> paths;  // Relative to `root`, unless they are absolute.
  std::vector<int32_t> labels;     // One for each path, or none.
  std::vector<std::string> class_names;
};

// If all of them lie in folders, and in two or more, those of the first level are their classes.
absl::StatusOr<ImageFiles> FindImageFiles(const std::filesystem::path& root, FolderEntries top);

// Labels the files by their folders of the first level, which must be among `class_names`, a sorted
// list. Leaves them without labels if one lies in no folder.
absl::Status LabelByFolders(std::vector<std::string> class_names, ImageFiles& files);

DataFlow ImageFileFlow(ImageFiles files, const ImageFormat& format);

absl::Status CheckFormat(const ImageFormat& format);
// `image` is u8[height, width, 1 to 4].
absl::StatusOr<Tensor> ToFormat(const Tensor& image, const ImageFormat& format);

// Reads entries until one is usable, and fails if none is.
absl::Status CheckAnyUsable(const DataFlow& flow);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_IMAGE_FILES_H_
