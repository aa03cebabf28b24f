#include "belfry/onnx/onnx_file.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/hub.h"
#include "belfry/formats/byte_source.h"
#include "belfry/proto/onnx.pb.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

constexpr int64_t kCodes[] = {TensorProto::FLOAT, TensorProto::DOUBLE, TensorProto::INT32,
                              TensorProto::INT64, TensorProto::UINT8};  // In the order of DType.
constexpr size_t kMinExternalBytes = 1024;

bool IsWithin(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// The hub's cache links both a model and its data to files in a third folder.
absl::StatusOr<fs::path> DataBeside(const fs::path& model, const std::string& location) {
  absl::Status elsewhere =
      Invalid("its data must lie beside the model, but is at ", Quoted(location));
  const fs::path relative = location;
  if (relative.empty() || relative.is_absolute() || std::ranges::count(relative, "..") > 0 ||
      absl::StrContains(location, '\0'))
    return elsewhere;
  BELFRY_ASSIGN_OR_RETURN(const fs::path own, LocalFile(model));
  BELFRY_ASSIGN_OR_RETURN(const fs::path data,
                          LocalFile(fs::path(model).replace_filename(relative)));
  std::error_code error;
  fs::path real = fs::canonical(data, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot open its data, " + data.string());
  const bool is_beside = IsWithin(real, fs::canonical(fs::absolute(own).parent_path(), error)) ||
                         real.parent_path() == fs::canonical(own, error).parent_path();
  if (error || !is_beside) return elsewhere;
  return real;
}

absl::StatusOr<Tensor> ReadExternal(const TensorProto& tensor, const TensorType& type,
                                    const fs::path& model) {
  std::map<std::string, std::string> entries = {{"offset", "0"},
                                                {"length", absl::StrCat(type.bytes())}};
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  int64_t offset = 0;
  int64_t length = 0;
  if (!absl::SimpleAtoi(entries["offset"], &offset) ||
      !absl::SimpleAtoi(entries["length"], &length) || offset < 0 || length != type.bytes()) {
    return Invalid("the place of its data does not fit ", type);
  }
  BELFRY_ASSIGN_OR_RETURN(const fs::path path, DataBeside(model, entries["location"]));
  BELFRY_ASSIGN_OR_RETURN(const FileSource file, InFile(path, FileSource::Open(path)));
  if (file.remaining() - length < offset) return WithContext(CutShortError(), path.string());
  BELFRY_ASSIGN_OR_RETURN(Tensor values, Tensor::Allocate(type));
  if (!std::ifstream(path, std::ios::binary)
           .seekg(offset)
           .read(reinterpret_cast<char*>(values.bytes().data()), length)) {
    return absl::DataLossError("cannot read " + path.string());
  }
  return values;
}

template <typename Numbers>
absl::StatusOr<Tensor> FromList(const Numbers& numbers, const TensorType& type) {
  if (numbers.size() != type.shape.num_elements())
    return Invalid("it has ", numbers.size(), " values for ", type);
  return Tensor::Of(type.shape, std::vector(numbers.begin(), numbers.end())).Cast(type.dtype);
}

}  // namespace

bool IsOnnx(const fs::path& path) {
  return absl::EqualsIgnoreCase(path.extension().string(), ".onnx");
}

int64_t OnnxCodeOf(DType dtype) { return kCodes[static_cast<int>(dtype)]; }

absl::StatusOr<DType> DTypeOfOnnx(int64_t code) {
  if (code == kOnnxBool) return kU8;
  if (const int64_t* found = std::ranges::find(kCodes, code); found != std::end(kCodes))
    return static_cast<DType>(found - kCodes);
  const bool is_named =
      code == static_cast<int>(code) && TensorProto::DataType_IsValid(static_cast<int>(code));
  return absl::UnimplementedError(absl::StrCat(
      "Belfry has no tensors of ", is_named ? TensorProto::DataType_Name(static_cast<int>(code))
                                            : absl::StrCat("the type ", code)));
}

absl::Status ReadOnnxFile(const fs::path& path, onnx::ModelProto& model) {
  BELFRY_ASSIGN_OR_RETURN(const fs::path local, LocalFile(path));
  BELFRY_ASSIGN_OR_RETURN(const FileSource file, InFile(local, FileSource::Open(local)));
  if (file.remaining() > kMaxOnnxBytes)
    return Invalid(path.string(), " is past the 2 GiB that an ONNX file holds");
  if (!model.ParseFromFileDescriptor(file.descriptor()) || !model.has_graph() ||
      !model.has_ir_version()) {
    return Invalid(path.string(), " is not an ONNX model, or is damaged or cut short");
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> DecodeOnnxTensor(const TensorProto& tensor, const fs::path& path) {
  BELFRY_ASSIGN_OR_RETURN(const DType dtype, DTypeOfOnnx(tensor.data_type()));
  const TensorType type{dtype, Shape(std::span(tensor.dims().data(), tensor.dims().size()))};
  BELFRY_RETURN_IF_ERROR(type.shape.Check());
  if (!type.shape.is_known()) return Invalid("it has a negative size");
  if (tensor.data_location() == TensorProto::EXTERNAL) return ReadExternal(tensor, type, path);
  if (tensor.has_raw_data()) {
    if (std::ssize(tensor.raw_data()) != type.bytes())
      return Invalid("it has ", tensor.raw_data().size(), " bytes for ", type);
    return Tensor::FromBytes(type, std::as_bytes(std::span(tensor.raw_data())));
  }
  if (dtype == kF32) return FromList(tensor.float_data(), type);
  if (dtype == kF64) return FromList(tensor.double_data(), type);
  return dtype == kI64 ? FromList(tensor.int64_data(), type) : FromList(tensor.int32_data(), type);
}

absl::Status WriteOnnxFile(const fs::path& path, onnx::ModelProto& model, int64_t max_bytes) {
  if (static_cast<int64_t>(model.ByteSizeLong()) > max_bytes) {
    std::vector<TensorProto*> large;
    std::vector<std::string_view> pieces;
    absl::crc32c_t checksum{};
    for (TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
      if (tensor.raw_data().size() < kMinExternalBytes) continue;
      large.push_back(&tensor);
      checksum = absl::ExtendCrc32c(checksum, pieces.emplace_back(tensor.raw_data()));
    }
    const fs::path data = absl::StrCat(
        path.string(), ".", absl::Hex(static_cast<uint32_t>(checksum), absl::kZeroPad8), ".data");
    BELFRY_RETURN_IF_ERROR(WriteFileDurably(data, pieces));
    size_t offset = 0;
    for (TensorProto* tensor : large) {
      const size_t length = tensor->raw_data().size();
      for (const auto& [key, value] : {std::pair{"location", data.filename().string()},
                                       {"offset", absl::StrCat(offset)},
                                       {"length", absl::StrCat(length)}}) {
        onnx::StringStringEntryProto& entry = *tensor->add_external_data();
        entry.set_key(key);
        entry.set_value(value);
      }
      tensor->set_data_location(TensorProto::EXTERNAL);
      tensor->clear_raw_data();
      offset += length;
    }
  }
  if (model.ByteSizeLong() > kMaxOnnxBytes)
    return Invalid("even without its weights, the model is past the 2 GiB that an ONNX file holds");
  return WriteFileDurably(path, model.SerializeAsString());
}

}  // namespace belfry::internal
