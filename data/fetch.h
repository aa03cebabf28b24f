// Getting a public data set into the user's cache folder.
#ifndef BELFRY_DATA_FETCH_H_
#define BELFRY_DATA_FETCH_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace belfry::internal {

struct PublicDataset {
  // Each comes under this name, or gzipped with `suffix` added.
  struct File {
    std::string name;
    int64_t bytes;   // Unpacked: packers differ.
    uint32_t crc32;  // Unpacked, as `gzip -lv` shows it.
  };

  std::string title;
  std::vector<File> files;
  std::string debian_package;
  std::filesystem::path debian_folder;  // Absolute: where that package installs the files.
  std::string publisher_url;   // Of the folder with the files, with a final slash; or empty.
  std::string suffix = ".gz";  // Of the names in those two folders.
};

// Returns `folder` once it holds the files, unpacked and verified; or Debian's, if only that can be
// had. Each file takes its name when it is whole, and processes take turns at fetching.
absl::StatusOr<std::filesystem::path> Fetch(const PublicDataset& dataset,
                                            const std::filesystem::path& folder);

// The same, into the folder `name` of the cache's data sets.
absl::StatusOr<std::filesystem::path> FetchIntoCache(const PublicDataset& dataset,
                                                     const std::string& name);
// As that, but gives the path of its only file.
absl::StatusOr<std::filesystem::path> FetchOneFile(const PublicDataset& dataset,
                                                   const std::string& name);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_FETCH_H_
