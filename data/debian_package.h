// Taking files out of a Debian package, by libarchive, which is opened only when it is needed.
#ifndef BELFRY_DATA_DEBIAN_PACKAGE_H_
#define BELFRY_DATA_DEBIAN_PACKAGE_H_

#include <filesystem>
#include <map>

#include "absl/status/status.h"

namespace belfry::internal {

// `wanted` has, by the absolute path at which the package would install a file, where to write it.
// One that the package lacks is left out. No name in the package decides where anything goes.
absl::Status ExtractFromPackage(
    const std::filesystem::path& package,
    const std::map<std::filesystem::path, std::filesystem::path>& wanted);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_DEBIAN_PACKAGE_H_
