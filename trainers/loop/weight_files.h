// The files in which weights are published.
#ifndef BELFRY_TRAINERS_LOOP_WEIGHT_FILES_H_
#define BELFRY_TRAINERS_LOOP_WEIGHT_FILES_H_

#include <filesystem>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"
#include "belfry/formats/safetensors.h"
#include "belfry/trainers/loop/weights.h"

namespace belfry::internal {

// Any safetensors file. One that Belfry gave a checksum has to match it, unless another program has
// written it again since.
absl::StatusOr<TensorFile> ReadVerifiedSafetensors(const std::filesystem::path& path,
                                                   UnsupportedArrays* unsupported = nullptr);

// An array that no Tensor can hold is an error only for the variable that wants it.
using StoredArrays = std::map<std::string, absl::StatusOr<Tensor>>;

// `path` may be on the hub. It is an npz, safetensors or torch.save file, the index of a model in
// shards or any one of them, or a folder that holds one such model.
absl::StatusOr<StoredArrays> ReadWeightFiles(const std::filesystem::path& path);

// LoadWeights(), of what has been read from `path` already.
absl::StatusOr<WeightReport> LoadArrays(StoredArrays file, const std::filesystem::path& path,
                                        Session& session, const WeightOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_WEIGHT_FILES_H_
