#include "belfry/onnx/onnx_export.h"

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/onnx/onnx_writer.h"
#include "belfry/proto/onnx.pb.h"
#include "belfry/version.h"

namespace belfry::internal {
namespace {

constexpr int64_t kIrVersion = 8;
constexpr int64_t kOperatorSet = 17;

// Has a convolution take the constant that only node `id` adds to it as its bias.
bool JoinBias(int id, const std::vector<int>& readers, OnnxWriter& writer) {
  const Node& node = writer.graph().node(id);
  if (node.op->name != "Add" || readers[node.inputs[0]] != 1) return false;
  const Node& product = writer.graph().node(node.inputs[0]);
  const Node& bias = writer.graph().node(node.inputs[1]);
  if ((product.op->name != "Conv2D" && product.op->name != "Conv2DInputGrad") ||
      bias.op->kind != OpKind::kConstant || bias.type.shape != Shape{product.type.shape[-1]}) {
    return false;
  }
  const OnnxWriter::Name result = writer.Value(node.inputs[0], OnnxWriter::Layout::kChannelsFirst);
  onnx::NodeProto* const convolution = writer.LatestIfMaking(result);
  if (convolution == nullptr) return false;
  convolution->add_input(writer.Value(node.inputs[1]));
  writer.Define(id, result, OnnxWriter::Layout::kChannelsFirst);
  return true;
}

absl::Status Translate(int id, const std::vector<int>& readers, OnnxWriter& writer) {
  const Node& node = writer.graph().node(id);
  writer.BeginNode(node);
  if (node.op->kind == OpKind::kPlaceholder)
    writer.Define(id, node.name, OnnxWriter::Layout::kPlain);
  if (node.op->kind == OpKind::kPlaceholder || JoinBias(id, readers, writer))
    return absl::OkStatus();
  return TranslateOp(id, writer);
}

}  // namespace

absl::Status TranslateOp(int id, OnnxWriter& writer) {
  const Node& node = writer.graph().node(id);
  if (node.op->composite) return TranslateComposite(id, writer);
  if (node.op->kind == OpKind::kConstant || TranslateElementwise(id, writer))
    return absl::OkStatus();
  BELFRY_ASSIGN_OR_RETURN(const bool is_windowed, TranslateWindowed(id, writer));
  return is_windowed ? absl::OkStatus() : TranslateArrayOp(id, writer);
}

absl::Status ExportOnnx(const std::filesystem::path& path, const FrozenGraph& frozen,
                        int64_t max_bytes) {
  const GraphData& graph = frozen.graph.data();
  onnx::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("Belfry");
  model.set_producer_version(kVersion);
  onnx::OperatorSetIdProto& operators = *model.add_opset_import();
  operators.set_domain("");
  operators.set_version(kOperatorSet);
  for (const auto& [key, value] : frozen.notes) {
    onnx::StringStringEntryProto& note = *model.add_metadata_props();
    note.set_key(key);
    note.set_value(value);
  }
  onnx::GraphProto& network = *model.mutable_graph();
  network.set_name("belfry");

  std::set<std::string> ports;
  std::vector<int> readers(graph.num_nodes());
  for (const Output& input : frozen.inputs) {
    ports.insert(input.name());
    OnnxWriter::Describe(input.name(), input.type(), *network.add_input());
  }
  for (const auto& [name, value] : frozen.outputs) {
    if (!ports.insert(name).second)
      return Invalid(Quoted(name), " cannot be both an input and an output");
    OnnxWriter::Describe(name, value.type(), *network.add_output());
    ++readers[value.id()];
  }
  for (const Node& node : graph.nodes()) {
    for (int i = 0; i < node.num_data_inputs(); ++i) ++readers[node.inputs[i]];
  }

  OnnxWriter writer(graph, network, std::move(ports));
  for (int id = 0; id < graph.num_nodes(); ++id) {
    BELFRY_RETURN_IF_ERROR(WithContext(Translate(id, readers, writer), graph.node(id).Describe(),
                                       " cannot be exported to ONNX"));
  }
  for (const auto& [name, value] : frozen.outputs) {
    writer.LatestIfMaking(writer.Add("Identity", {writer.Value(value.id())}))->set_output(0, name);
  }
  return WriteOnnxFile(path, model, max_bytes);
}

}  // namespace belfry::internal
