// NumPy's file of one array.
#ifndef BELFRY_FORMATS_NPY_H_
#define BELFRY_FORMATS_NPY_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry {

// Takes header versions 1 to 3, either byte order and either axis order. float16 becomes f32,
// narrow integers i32, uint32 and uint64 i64, and bool u8. Refuses pickled objects.
absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path);

// Leaves the old file or the new one.
absl::Status WriteNpy(const std::filesystem::path& path, const Tensor& array);

}  // namespace belfry

#endif  // BELFRY_FORMATS_NPY_H_
