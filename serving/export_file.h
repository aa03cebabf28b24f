// A frozen graph with its weights, as one safetensors file. docs/export.md has the format.
#ifndef BELFRY_SERVING_EXPORT_FILE_H_
#define BELFRY_SERVING_EXPORT_FILE_H_

#include <filesystem>

#include "belfry/formats/safetensors.h"
#include "belfry/serving/freeze.h"
#include "belfry/trainers/tower.h"

namespace belfry::internal {

inline constexpr int kExportFormatVersion = 2;
// The metadata key that marks an export. Its value is the format's version.
inline constexpr char kExportKey[] = "belfry_export";

// Leaves the old file or the new one.
absl::Status WriteExport(const std::filesystem::path& path, const FrozenGraph& frozen);

// Also an ONNX file, and one on the hub. With all of it on `device`. Errors name the path.
absl::StatusOr<FrozenGraph> ReadExport(const std::filesystem::path& path,
                                       const DeviceName& device = Cpu(0));

InputSpecs InputSpecsOf(const FrozenGraph& frozen);

// By its name or its first bytes: whether it is a file of arrays, as exports and published weights
// are.
bool MayHoldWeights(const std::filesystem::path& path);

}  // namespace belfry::internal

#endif  // BELFRY_SERVING_EXPORT_FILE_H_
