#include "belfry/onnx/onnx_model.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/formats/byte_source.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/graph_data.h"
#include "belfry/graph/scopes.h"
#include "belfry/onnx/importer.h"
#include "belfry/onnx/onnx_file.h"

namespace belfry::internal {
namespace {

OnnxPort PortOf(const onnx::ValueInfoProto& info) {
  if (!info.type().has_tensor_type())
    return {info.name(), absl::UnimplementedError("it is not a tensor")};
  const onnx::TypeProto::Tensor& tensor = info.type().tensor_type();
  OnnxPort port{info.name(), DTypeOfOnnx(tensor.elem_type())};
  if (!tensor.has_shape()) return port;
  port.shape.emplace();
  for (const auto& size : tensor.shape().dim())
    port.shape->Append(size.has_dim_value() && size.dim_value() >= 0 ? size.dim_value() : kAny);
  return port;
}

std::string PortsTable(const char* title, const std::vector<OnnxPort>& ports) {
  std::vector<std::vector<std::string>> rows = {{title, "Type"}};
  for (const auto& [name, dtype, shape] : ports) {
    rows.push_back({PrintableName(name),
                    dtype.ok() ? absl::StrCat(*dtype, shape ? shape->ToString() : " of any shape")
                               : std::string(dtype.status().message())});
  }
  return FormatTable(rows);
}

}  // namespace

absl::StatusOr<OnnxModel> OnnxModel::Load(const std::filesystem::path& path) {
  const auto content = std::make_shared<Content>();
  content->path = path;
  BELFRY_RETURN_IF_ERROR(ReadOnnxFile(path, content->model));
  for (onnx::TensorProto& tensor : *content->model.mutable_graph()->mutable_initializer()) {
    const absl::StatusOr<Tensor>& values = content->initializers[tensor.name()] =
        DecodeOnnxTensor(tensor, path);
    // A type that we lack matters only to the nodes that use it.
    if (!absl::IsUnimplemented(values.status()))
      BELFRY_RETURN_IF_ERROR(
          WithContext(values.status(), path.string(), ": the initializer ", Quoted(tensor.name())));
    std::string().swap(*tensor.mutable_raw_data());
  }
  return OnnxModel(content);
}

std::vector<OnnxPort> OnnxModel::inputs() const {
  std::vector<OnnxPort> ports;
  for (const onnx::ValueInfoProto& info : content_->model.graph().input()) {
    if (!content_->initializers.contains(info.name())) ports.push_back(PortOf(info));
  }
  return ports;
}

std::vector<OnnxPort> OnnxModel::outputs() const {
  std::vector<OnnxPort> ports;
  std::ranges::transform(content_->model.graph().output(), std::back_inserter(ports), PortOf);
  return ports;
}

std::map<std::string, std::string> OnnxModel::notes() const {
  std::map<std::string, std::string> notes;
  for (const auto& note : content_->model.metadata_props()) notes[note.key()] = note.value();
  return notes;
}

std::string OnnxModel::Describe() const {
  const onnx::ModelProto& model = content_->model;
  std::vector<std::string> sets;
  for (const auto& set : model.opset_import())
    sets.push_back(absl::StrCat(set.domain(), set.domain().empty() ? "" : " ", set.version()));
  int64_t values = 0;
  for (const auto& [name, tensor] : content_->initializers)
    values += tensor.ok() ? tensor->num_elements() : 0;
  std::map<std::string, int> counts;
  for (const onnx::NodeProto& node : model.graph().node()) ++counts[PrintableName(node.op_type())];
  const std::string origin = absl::StrCat(
      "An ONNX model by ", model.has_producer_name() ? model.producer_name() : "an unnamed program",
      model.has_producer_version() ? " " : "", model.producer_version(), ", for the operator set ",
      absl::StrJoin(sets, " and "));
  return absl::StrCat(PrintableName(origin), ". It has ", model.graph().node_size(), " nodes, ",
                      model.functions_size(), " functions, and ", values, " values in ",
                      content_->initializers.size(), " initializers.\n\n",
                      PortsTable("Input", inputs()), "\n\n", PortsTable("Output", outputs()),
                      "\n\nOperators: ", absl::StrJoin(counts, ", ", absl::PairFormatter(" ")),
                      "\n");
}

std::string OnnxModel::BeforeDenseLayer(const std::string& output) const {
  std::string name = output;
  const auto& nodes = content_->model.graph().node();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (node->input().empty() || std::ranges::count(node->output(), name) == 0) continue;
    const bool has_weight = std::ranges::any_of(node->input(), [&](const std::string& input) {
      return content_->initializers.contains(input);
    });
    const std::string& op = node->op_type();
    name =
        node->input(content_->initializers.contains(node->input(0)) ? node->input_size() - 1 : 0);
    if (has_weight && (op == "Gemm" || op == "MatMul")) return name;
    if (op != "Softmax" && op != "LogSoftmax" && op != "Identity" && !(has_weight && op == "Add"))
      break;
  }
  return "";
}

absl::StatusOr<std::vector<Output>> OnnxModel::Import(const OnnxRequest& request) const {
  return InFile(content_->path, ImportOnnx(*content_, request));
}

absl::StatusOr<FrozenGraph> OnnxModel::Freeze(const DeviceName& device) const try {
  FrozenGraph frozen{.notes = notes()};
  const GraphScope scope(frozen.graph);
  const DeviceScope placed(device);
  const SourceGuard in_file({frozen.graph.data().Intern(content_->path.filename().string())});
  OnnxRequest request;
  request.weight = [&](const std::string& /*name*/, const Tensor& values, bool trainable) {
    const Output weight = Constant(values);
    if (trainable) frozen.weights.insert(weight.id());
    return weight;
  };
  for (const auto& [name, dtype, shape] : inputs()) {
    if (!dtype.ok()) continue;  // The nodes that need it are refused.
    if (!shape)
      return Invalid(content_->path.string(), " does not say how many axes its input ",
                     Quoted(name), " has");
    frozen.inputs.push_back(request.inputs[name] = Placeholder(NameFromOnnx(name), *dtype, *shape));
  }
  for (const OnnxPort& port : outputs()) request.outputs.push_back(port.name);
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Output> results, Import(request));
  for (size_t i = 0; i < results.size(); ++i)
    frozen.outputs.push_back({NameFromOnnx(request.outputs[i]), results[i]});
  return frozen;
} catch (const GraphError& error) {
  return Invalid(error.what());
}

}  // namespace belfry::internal
