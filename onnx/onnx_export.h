// Frozen graphs as ONNX models.
#ifndef BELFRY_ONNX_ONNX_EXPORT_H_
#define BELFRY_ONNX_ONNX_EXPORT_H_

#include <string>

#include "belfry/graph/frozen_graph.h"
#include "belfry/onnx/onnx_file.h"

namespace belfry::internal {

// For operator set 17, with the graph's own layouts at the inputs and outputs. A node that cannot
// be expressed is an Unimplemented error that names it.
absl::Status ExportOnnx(const std::filesystem::path& path, const FrozenGraph& frozen,
                        int64_t max_bytes = kMaxOnnxBytes);

}  // namespace belfry::internal

#endif  // BELFRY_ONNX_ONNX_EXPORT_H_
