// Text files that list pictures, one a line, with or without labels.
#ifndef BELFRY_DATA_LIST_FILE_H_
#define BELFRY_DATA_LIST_FILE_H_

#include <cstdint>
#include <filesystem>

#include "belfry/data/image_files.h"

namespace belfry::internal {

inline constexpr int32_t kMaxLabel = (1 << 24) - 1;

// The first line that names a picture decides the separator and the column of the paths, and the
// line above it is the header. Labels are all whole numbers, or all names, which are numbered in
// sorted order; without `with_labels` they are not looked at. Takes up to 1 GiB.
absl::StatusOr<ImageFiles> ReadListFile(const std::filesystem::path& path, bool with_labels);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_LIST_FILE_H_
