#include "belfry/serving/export_file.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/hub.h"
#include "belfry/formats/byte_source.h"
#include "belfry/formats/elements.h"
#include "belfry/formats/safetensors_internal.h"
#include "belfry/graph/graph_file.h"
#include "belfry/onnx/onnx_file.h"
#include "belfry/onnx/onnx_model.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/registry.h"
#include "belfry/serving/weight_levels.h"

namespace belfry::internal {
namespace {

constexpr char kGraphTensor[] = "graph";
constexpr char kWeightsPrefix[] = "weights/";
constexpr char kBitsPrefix[] = "bits/";
constexpr char kScalesPrefix[] = "scales/";
constexpr char kOutputsCollection[] = "outputs";
constexpr int64_t kMaxInlineElements = 1;

absl::StatusOr<Graph> GraphOf(const TensorFile& file) {
  int version = 0;
  const auto mark = file.metadata.find(kExportKey);
  if (mark == file.metadata.end() || !absl::SimpleAtoi(mark->second, &version) ||
      !file.tensors.contains(kGraphTensor)) {
    return Invalid("it is not an exported model; `belfry export` makes one from a run");
  }
  if (version < 1 || version > kExportFormatVersion) {
    return Invalid("the export has the format version ", version, ", and this Belfry reads up to ",
                   kExportFormatVersion, "; it needs a newer Belfry");
  }
  return ParseGraph(BytesOf(file.tensors.at(kGraphTensor)), AllOps());
}

void StoreWeights(const std::string& name, const Tensor& weights, bool may_pack, TensorFile& file) {
  const std::optional<WeightLevels> levels = may_pack ? FindLevels(weights) : std::nullopt;
  file.tensors[kWeightsPrefix + name] = levels ? levels->codes : weights;
  if (!levels) return;
  file.tensors[kBitsPrefix + name] = Tensor::Scalar(levels->coding.bits, kU8);
  file.tensors[kScalesPrefix + name] = levels->scales;
}

absl::StatusOr<Tensor> StoredWeights(const TensorFile& file, const std::string& name,
                                     const TensorType& type) {
  const auto weights = file.tensors.find(kWeightsPrefix + name);
  if (weights != file.tensors.end() && weights->second.type() == type) return weights->second;
  const auto bits = file.tensors.find(kBitsPrefix + name);
  const auto scales = file.tensors.find(kScalesPrefix + name);
  if (weights == file.tensors.end() || bits == file.tensors.end() || scales == file.tensors.end() ||
      type.dtype != kF32) {
    return Invalid("it lacks the tensor ", Quoted(kWeightsPrefix + name), " of ", type);
  }
  const double count = bits->second.type() == TensorType{kU8, {}} ? bits->second.At(0) : 0;
  if (count < 1 || count > 16) return Invalid(Quoted(bits->first), " must be a u8 from 1 to 16");
  return ExpandLevels({{static_cast<int>(count)}, weights->second, scales->second}, type.shape);
}

// Each node keeps its id.
absl::StatusOr<FrozenGraph> Read(const TensorFile& file, const DeviceName& device) {
  BELFRY_ASSIGN_OR_RETURN(const Graph stored, GraphOf(file));
  FrozenGraph frozen;
  frozen.notes = file.metadata;
  frozen.notes.erase(kExportKey);
  GraphData& graph = frozen.graph.data();
  // Release 1.0.0 marked none as trainable.
  const bool marks_weights = std::ranges::count(stored.data().variables(), VariableRole::kTrainable,
                                                &VariableInfo::role) > 0;
  for (Node node : stored.data().nodes()) {
    if (node.op->kind == OpKind::kRead) {
      BELFRY_ASSIGN_OR_RETURN(const Tensor weights,
                              StoredWeights(file, node.attrs.text("variable"), node.type));
      if (marks_weights ? stored.data().variable(node.variable).role == VariableRole::kTrainable
                        : IsFloat(node.type.dtype)) {
        frozen.weights.insert(graph.num_nodes());
      }
      node = ConstantNode(node.name, weights);
    }
    if (!node.has_value() || node.op->kind == OpKind::kCollective) {
      return Invalid(node.Describe(), " has no place in an export");
    }
    node.device = device;
    node.source.file = graph.Intern(node.source.file);
    const bool is_input = node.op->kind == OpKind::kPlaceholder;
    BELFRY_ASSIGN_OR_RETURN(const int id, graph.AddNode(std::move(node)));
    if (is_input) frozen.inputs.emplace_back(&graph, id);
  }
  const Collection* const outputs = stored.data().FindCollection(kOutputsCollection);
  if (outputs == nullptr || outputs->nodes.size() != outputs->texts.size()) {
    return Invalid("its graph does not name its outputs");
  }
  for (size_t i = 0; i < outputs->nodes.size(); ++i) {
    frozen.outputs.push_back({outputs->texts[i], {&graph, outputs->nodes[i]}});
  }
  return frozen;
}

// Whether another program wrote the file, so that the lack of a checksum is no damage.
bool HoldsOnlyWeights(const std::filesystem::path& path) {
  if (!IsSafetensors(path)) return MayHoldWeights(path) && FileSource::Open(path).ok();
  UnsupportedArrays unsupported;
  const absl::StatusOr<TensorFile> file = ReadSafetensors(path, &unsupported);
  return file.ok() && !file->metadata.contains(kExportKey) && !file->metadata.contains("checksum");
}

}  // namespace

// The weights become variables, which keeps them out of the graph's message and its limit.
absl::Status WriteExport(const std::filesystem::path& path, const FrozenGraph& frozen) {
  TensorFile file{.metadata = frozen.notes};
  file.metadata[kExportKey] = absl::StrCat(kExportFormatVersion);
  const OpDef* const read = BuiltInOps().at("Read");
  const Graph stored;
  for (Node node : frozen.graph.data().nodes()) {
    const bool is_weight = frozen.weights.contains(stored.num_nodes()) && IsFloat(node.type.dtype);
    if (node.op->kind == OpKind::kConstant &&
        (is_weight || node.type.shape.num_elements() > kMaxInlineElements)) {
      StoreWeights(node.name, node.attrs.tensor("value"), is_weight, file);
      const auto role = is_weight ? VariableRole::kTrainable : VariableRole::kModelState;
      BELFRY_RETURN_IF_ERROR(
          stored.data().AddVariable({.name = node.name, .type = node.type, .role = role}).status());
      node = {.name = node.name, .op = read, .attrs = {{"variable", node.name}}};
    }
    BELFRY_RETURN_IF_ERROR(stored.data().AddNode(std::move(node)).status());
  }
  Collection& outputs = stored.data().collections[kOutputsCollection];
  for (const auto& [name, value] : frozen.outputs) {
    outputs.nodes.push_back(value.id());
    outputs.texts.push_back(name);
  }
  BELFRY_ASSIGN_OR_RETURN(const std::string bytes, SerializeGraph(stored));
  file.tensors[kGraphTensor] =
      Tensor::FromBytes({kU8, {std::ssize(bytes)}}, std::as_bytes(std::span(bytes)));
  return WriteChecksummedSafetensors(path, file);
}

absl::StatusOr<FrozenGraph> ReadExport(const std::filesystem::path& path,
                                       const DeviceName& device) {
  if (IsOnnx(path)) {
    BELFRY_ASSIGN_OR_RETURN(const OnnxModel model, OnnxModel::Load(path));
    return model.Freeze(device);
  }
  BELFRY_ASSIGN_OR_RETURN(const std::filesystem::path local, LocalFile(path));
  const absl::StatusOr<TensorFile> file = ReadChecksummedSafetensors(local);
  if (file.ok()) return InFile(path, Read(*file, device));
  if (!HoldsOnlyWeights(local)) return file.status();
  return Invalid(path.string(),
                 " holds only weights, and no graph. The Predictor and `predict` take an export or "
                 "an ONNX file, and `predict` a run's folder too. To start a run from these "
                 "weights, set fine_tune.path to them");
}

InputSpecs InputSpecsOf(const FrozenGraph& frozen) {
  InputSpecs specs;
  for (const Output& input : frozen.inputs)
    specs.push_back({input.name(), input.dtype(), input.shape()});
  return specs;
}

bool MayHoldWeights(const std::filesystem::path& path) {
  const std::filesystem::path extension = path.extension();
  return IsOnHub(path) || IsSafetensors(path) || extension == ".npz" || extension == ".pth" ||
         extension == ".pt" || extension == ".bin";
}

}  // namespace belfry::internal
