// NumPy's archive of named arrays.
#ifndef BELFRY_FORMATS_NPZ_H_
#define BELFRY_FORMATS_NPZ_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry {

// Reads each array as ReadNpy does. Names are those that NumPy shows: without ".npy", but with the
// ":0" that tensorpack may have added.
absl::StatusOr<std::map<std::string, Tensor>> ReadNpz(const std::filesystem::path& path);

// Uncompressed. The file takes its name once it is whole.
absl::Status WriteNpz(const std::filesystem::path& path,
                      const std::map<std::string, Tensor>& arrays);

namespace internal {

// For archives of which only a part is wanted.
absl::StatusOr<std::vector<std::string>> ListNpz(const std::filesystem::path& path);
absl::StatusOr<Tensor> ReadNpzArray(const std::filesystem::path& path, const std::string& name);

}  // namespace internal
}  // namespace belfry

#endif  // BELFRY_FORMATS_NPZ_H_
