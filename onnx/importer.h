// The walk over an ONNX model's graphs and functions.
#ifndef BELFRY_ONNX_IMPORTER_H_
#define BELFRY_ONNX_IMPORTER_H_

#include <map>
#include <string>

#include "belfry/onnx/onnx_model.h"
#include "belfry/proto/onnx.pb.h"

namespace belfry::internal {

struct OnnxModel::Content {
  std::filesystem::path path;
  onnx::ModelProto model;  // Without the data of these:
  std::map<std::string, absl::StatusOr<Tensor>> initializers;
};

// As OnnxModel::Import().
absl::StatusOr<std::vector<Output>> ImportOnnx(const OnnxModel::Content& content,
                                               const OnnxRequest& request);

// The nearest that a node or a variable can be called.
std::string NameFromOnnx(std::string_view name);

}  // namespace belfry::internal

#endif  // BELFRY_ONNX_IMPORTER_H_
