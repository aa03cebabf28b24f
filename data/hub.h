// Published files: on Hugging Face's hub, or at an address of their own. docs/pretrained.md has the
// cache's layout and the environment variables.
#ifndef BELFRY_DATA_HUB_H_
#define BELFRY_DATA_HUB_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace belfry::internal {

// As in hf://owner/name[@revision][/file].
bool IsOnHub(const std::filesystem::path& path);

// The path itself, or the file in the cache that an address on the hub stands for, fetched if it
// is not there. Without a file's name, that is model.safetensors or else the index of its shards.
absl::StatusOr<std::filesystem::path> LocalFile(const std::filesystem::path& path);

// The address of another file in the folder of the one that `address` stands for.
std::filesystem::path BesideOnHub(const std::filesystem::path& address,
                                  const std::filesystem::path& name);

// The file of that checksum in Belfry's own cache, fetched if it is not there.
absl::StatusOr<std::filesystem::path> FetchPublished(const std::string& url,
                                                     const std::string& sha256);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_HUB_H_
