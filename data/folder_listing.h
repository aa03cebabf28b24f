// Finding the pictures in a folder, in time proportional to their number.
#ifndef BELFRY_DATA_FOLDER_LISTING_H_
#define BELFRY_DATA_FOLDER_LISTING_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace belfry::internal {

// Names, sorted by their bytes.
struct FolderEntries {
  std::vector<std::string> files;
  std::vector<std::string> folders;
};

// Follows links, and warns of those that lead nowhere. Leaves out runs' folders, and what operating
// systems and tools hide.
absl::StatusOr<FolderEntries> ReadFolder(const std::filesystem::path& folder);

// The relative paths of the pictures below `root`, whose entries are `top`: each folder's files and
// then its folders. Only files whose extensions tell nothing are opened. A folder that several
// links lead to is listed once.
absl::StatusOr<std::vector<std::string>> ListImages(const std::filesystem::path& root,
                                                    FolderEntries top);

// Also of formats that cannot be read, so that such files are reported rather than ignored.
bool HasImageExtension(std::string_view name);

// The first few bytes of a file.
absl::StatusOr<std::string> ReadMagic(const std::filesystem::path& path);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_FOLDER_LISTING_H_
