// Flows over picture files.
#ifndef BELFRY_DATA_IMAGE_FILES_H_
#define BELFRY_DATA_IMAGE_FILES_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "belfry/data/dataset.h"
#include "belfry/data/folder_listing.h"
#include "belfry/data/labels.h"
#include "belfry/data/picture.h"

namespace belfry::internal {

struct ImageFiles {
  std::filesystem::path root;
  std::vector<std::string> paths;  // Relative to `root`, unless they are absolute.
  Labels labels;
};

// The pictures below a folder, without labels. None is an error.
absl::StatusOr<ImageFiles> FindImageFiles(const std::filesystem::path& root, FolderEntries top);

// Labels the files by their folders of the first level, unless one lies in no folder.
void LabelByFolders(ImageFiles& files);

// Only those at the positions.
void KeepFiles(std::span<const int64_t> positions, ImageFiles& files);

// By a look at a few of the files: kWordRange if one has more than 8 bits, kUnitRange if they hold
// only 0 and 1, and otherwise kByteRange. Warns of what `format` would lose.
PixelRange ProbePixelRange(const ImageFiles& files, const ImageFormat& format,
                           const DataContext& context);

// A sample's name is its path from `base`, without the extension.
DataFlow ImageFileFlow(ImageFiles files, const std::filesystem::path& base,
                       const PictureFormat& format);

// For a picture that could not be read. A fault of the file is a skip. A fault of the machine, such
// as a failing disk or no memory, stays an error: skipping would make the stream depend on luck.
absl::Status SkipIfBroken(const std::filesystem::path& path, const absl::Status& error);

// Empty if the file cannot be read.
std::string ChecksumOfPicture(const std::filesystem::path& path);

std::string WithoutImageExtension(std::string path);

// Reads entries until one is usable, and fails if none is.
absl::Status CheckAnyUsable(const DataFlow& flow);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_IMAGE_FILES_H_
