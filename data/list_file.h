// Text files that list pictures, one a line, with or without labels.
#ifndef BELFRY_DATA_LIST_FILE_H_
#define BELFRY_DATA_LIST_FILE_H_

#include <filesystem>
#include <string>
#include <vector>

#include "belfry/data/image_files.h"

namespace belfry::internal {

struct ImageList {
  ImageFiles files;
  std::vector<std::string> splits;  // For each file "train", "test" or the like; or none.
};

// The first row that names a picture decides the separator and the column of the paths, and the row
// above it is the header. Labels are all whole numbers or all names; without `with_labels` they are
// not looked at. Takes up to 1 GiB.
absl::StatusOr<ImageList> ReadListFile(const std::filesystem::path& path, bool with_labels);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_LIST_FILE_H_
