// Named tensors in one file, in the safetensors format.
#ifndef BELFRY_FORMATS_SAFETENSORS_H_
#define BELFRY_FORMATS_SAFETENSORS_H_

#include <filesystem>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry {

struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

// The arrays of a file that no Tensor can hold, each with the reason.
using UnsupportedArrays = std::map<std::string, std::string>;

// F16 and BF16 become f32, narrow integers i32, U32 and U64 i64, and BOOL u8. Refuses holes,
// overlaps, trailing bytes, repeated names and a header of more than 100 MB. A tensor of any other
// dtype is an error, or is put into `unsupported` if that is given.
absl::StatusOr<TensorFile> ReadSafetensors(const std::filesystem::path& path,
                                           UnsupportedArrays* unsupported = nullptr);

// Leaves the old file or the new one. Equal contents give equal bytes. All text must be UTF-8.
absl::Status WriteSafetensors(const std::filesystem::path& path, const TensorFile& file);

}  // namespace belfry

#endif  // BELFRY_FORMATS_SAFETENSORS_H_
