// What only Belfry itself needs of npy.h.
#ifndef BELFRY_FORMATS_NPY_INTERNAL_H_
#define BELFRY_FORMATS_NPY_INTERNAL_H_

#include <string>

#include "belfry/formats/npy.h"

namespace belfry::internal {

class ArrayReader;
class ByteSource;
struct ArrayLayout;

// Leaves an array of `min_bytes` or more in its file.
absl::StatusOr<ArrayReader> OpenNpy(const std::filesystem::path& path, int64_t min_bytes);

// For both, a dtype that no Tensor can hold is Unimplemented.
absl::StatusOr<ArrayLayout> ReadNpyHeader(ByteSource& source);
absl::StatusOr<Tensor> ReadNpyFrom(ByteSource& source);
// All that goes in front of the elements.
std::string NpyHeader(const TensorType& type);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_NPY_INTERNAL_H_
