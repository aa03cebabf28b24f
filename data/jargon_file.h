// A small real text: the Jargon File 4.4.7, in the public domain.
#ifndef BELFRY_DATA_JARGON_FILE_H_
#define BELFRY_DATA_JARGON_FILE_H_

#include <filesystem>

#include "absl/status/statusor.h"

namespace belfry::internal {

// Its path. It is fetched into the cache folder on first use.
absl::StatusOr<std::filesystem::path> JargonFile();

}  // namespace belfry::internal

#endif  // BELFRY_DATA_JARGON_FILE_H_
