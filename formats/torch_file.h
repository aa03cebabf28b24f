// The state_dict that torch.save wrote, in its zip format or in the one before, in which LPIPS's
// and FID's weights are published.
#ifndef BELFRY_FORMATS_TORCH_FILE_H_
#define BELFRY_FORMATS_TORCH_FILE_H_

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry::internal {

// By the first 512 bytes of a file.
bool StartsLikeTorchFile(std::string_view start);

// The tensors of the dictionary that was saved, or of its entry "state_dict" or "model", read as
// ReadSafetensors reads them.
absl::StatusOr<std::map<std::string, Tensor>> ReadTorchFile(const std::filesystem::path& path);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_TORCH_FILE_H_
