// What only Belfry itself needs of npz.h.
#ifndef BELFRY_FORMATS_NPZ_INTERNAL_H_
#define BELFRY_FORMATS_NPZ_INTERNAL_H_

#include <vector>

#include "belfry/formats/npz.h"

namespace belfry::internal {

class ArrayReader;

// For archives of which only a part is wanted.
absl::StatusOr<std::vector<std::string>> ListNpz(const std::filesystem::path& path);
absl::StatusOr<Tensor> ReadNpzArray(const std::filesystem::path& path, const std::string& name);
// Leaves an uncompressed row-major array of `min_bytes` or more in its file.
absl::StatusOr<ArrayReader> OpenNpzArray(const std::filesystem::path& path, const std::string& name,
                                         int64_t min_bytes);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_NPZ_INTERNAL_H_
