// IDX files, in which MNIST and its relatives come.
#ifndef BELFRY_FORMATS_IDX_H_
#define BELFRY_FORMATS_IDX_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry {

// Reads a plain or gzipped file. Signed bytes and shorts become i32.
absl::StatusOr<Tensor> ReadIdx(const std::filesystem::path& path);

}  // namespace belfry

#endif  // BELFRY_FORMATS_IDX_H_
