// Having processes take turns at filling a cache.
#ifndef BELFRY_DATA_FOLDER_LOCK_H_
#define BELFRY_DATA_FOLDER_LOCK_H_

#include <filesystem>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace belfry::internal {

// Calls `work` while it holds the lock `file`, which it creates with its folder. A file system that
// has no locks is used without one.
absl::Status WhileLocked(const std::filesystem::path& file, absl::FunctionRef<absl::Status()> work);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_FOLDER_LOCK_H_
