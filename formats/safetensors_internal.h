// What only Belfry itself needs of safetensors.h.
#ifndef BELFRY_FORMATS_SAFETENSORS_INTERNAL_H_
#define BELFRY_FORMATS_SAFETENSORS_INTERNAL_H_

#include "belfry/formats/safetensors.h"

namespace belfry::internal {

// Like WriteSafetensors, with the metadata entry "checksum" in front: a CRC32C of every other byte
// of the file, header and padding included.
absl::Status WriteChecksummedSafetensors(const std::filesystem::path& path, const TensorFile& file);

// Refuses a file whose checksum is absent or wrong. The result's metadata is without that entry.
absl::StatusOr<TensorFile> ReadChecksummedSafetensors(const std::filesystem::path& path);

// By its first bytes, or by its name if those are damaged.
bool IsSafetensors(const std::filesystem::path& path);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_SAFETENSORS_INTERNAL_H_
