// ONNX's files: the message, the tensors in it, and the data beside it.
#ifndef BELFRY_ONNX_ONNX_FILE_H_
#define BELFRY_ONNX_ONNX_FILE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry::internal {

namespace onnx {
class ModelProto;
class TensorProto;
}  // namespace onnx

inline constexpr int64_t kMaxOnnxBytes = INT32_MAX;  // Protobuf's own limit.
inline constexpr int64_t kOnnxBool = 9;

// By its name.
bool IsOnnx(const std::filesystem::path& path);

int64_t OnnxCodeOf(DType dtype);
// A bool is a u8 of 0 or 1. Any further type is an Unimplemented error that names it.
absl::StatusOr<DType> DTypeOfOnnx(int64_t code);

// `path` may be an address on the hub.
absl::Status ReadOnnxFile(const std::filesystem::path& path, onnx::ModelProto& model);

// Of the model at `path`. External data must lie in its folder, or below.
absl::StatusOr<Tensor> DecodeOnnxTensor(const onnx::TensorProto& tensor,
                                        const std::filesystem::path& path);

// Past `max_bytes`, moves the large initializers to <path>.<checksum>.data, whose name keeps a
// crash from leaving a model with another's weights.
absl::Status WriteOnnxFile(const std::filesystem::path& path, onnx::ModelProto& model,
                           int64_t max_bytes);

}  // namespace belfry::internal

#endif  // BELFRY_ONNX_ONNX_FILE_H_
