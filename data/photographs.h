// Twelve nature photographs from the MATE desktop's backgrounds, fetched on first use. They are
// under the GPL, version 2 or later; docs/data.md credits the photographers.
#ifndef BELFRY_DATA_PHOTOGRAPHS_H_
#define BELFRY_DATA_PHOTOGRAPHS_H_

#include <filesystem>

#include "absl/status/statusor.h"

namespace belfry {

// A folder with the JPEG files, verified. They are found and fetched as by FashionMnistFolder().
absl::StatusOr<std::filesystem::path> PhotographsFolder();

}  // namespace belfry

#endif  // BELFRY_DATA_PHOTOGRAPHS_H_
