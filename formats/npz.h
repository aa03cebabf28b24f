// NumPy's archive of named arrays.
#ifndef BELFRY_FORMATS_NPZ_H_
#define BELFRY_FORMATS_NPZ_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"
#include "belfry/formats/safetensors.h"

namespace belfry {

// Reads each array as ReadNpy does. Names are those that NumPy shows: without ".npy", but with the
// ":0" that tensorpack may have added. An array of strings, records or objects is an error, or is
// put into `unsupported` if that is given.
absl::StatusOr<std::map<std::string, Tensor>> ReadNpz(const std::filesystem::path& path,
                                                      UnsupportedArrays* unsupported = nullptr);

// Uncompressed. Leaves the old file or the new one.
absl::Status WriteNpz(const std::filesystem::path& path,
                      const std::map<std::string, Tensor>& arrays);

}  // namespace belfry

#endif  // BELFRY_FORMATS_NPZ_H_
