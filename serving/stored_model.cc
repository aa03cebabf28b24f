#include "belfry/serving/stored_model.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/graph_file.h"
#include "belfry/graph/variables.h"
#include "belfry/networks/published.h"
#include "belfry/onnx/onnx_file.h"
#include "belfry/onnx/operators.h"
#include "belfry/ops/registry.h"
#include "belfry/serving/export_file.h"
#include "belfry/serving/stored_model_internal.h"
#include "belfry/trainers/loop/run_folder.h"
#include "belfry/trainers/trainer_parts.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;

using internal::Fail;
using internal::GraphData;
using internal::Node;
using internal::Quoted;
using internal::StoredNetwork;
using internal::StoredWeight;

InitialValue StartingAt(Tensor values) {
  return {.kind = InitialValue::Kind::kValues, .values = std::move(values)};
}

void Adopt(const internal::FrozenGraph& frozen, StoredNetwork& network) {
  network.graph = frozen.graph;
  network.tower = {.inputs = frozen.inputs, .graph = &network.graph.data()};
  network.outputs = frozen.outputs;
  network.notes = frozen.notes;
}

absl::Status ReadFromExport(const fs::path& path, StoredNetwork& network) {
  BELFRY_ASSIGN_OR_RETURN(const internal::FrozenGraph frozen, internal::ReadExport(path));
  Adopt(frozen, network);
  for (const int id : frozen.weights) {
    const Node& node = frozen.graph.data().node(id);
    network.weights[id] = {node.name, StartingAt(node.attrs.tensor("value")), true};
  }
  return absl::OkStatus();
}

absl::Status ReadFromWeights(const fs::path& path, StoredNetwork& network) {
  BELFRY_ASSIGN_OR_RETURN(internal::StoredArrays arrays, internal::ReadWeightFiles(path));
  if (arrays.contains("graph")) return ReadFromExport(path, network);
  BELFRY_ASSIGN_OR_RETURN(const auto published,
                          internal::RecognizeNetwork(std::move(arrays), path));
  Adopt(published.network, network);
  for (const Operation& read : network.graph.operations()) {
    if (read.node().op->kind != OpKind::kRead) continue;
    const Variable variable(read.graph(), read.node().variable);
    network.weights[read.id()] = {variable.name(), StartingAt(published.values.at(variable.name())),
                                  variable.role() == VariableRole::kTrainable};
  }
  return absl::OkStatus();
}

// A weight and its moving average become one variable, which starts at the average if that has
// ever moved.
absl::StatusOr<StoredWeight> WeightOf(const GraphData& graph, int id,
                                      const Checkpoint* checkpoint) {
  if (graph.variable(id).replica_of >= 0) id = graph.variable(id).replica_of;
  if (std::string_view name = graph.variable(id).name;
      absl::ConsumeSuffix(&name, "/EMA") && graph.FindVariable(name) >= 0) {
    id = graph.FindVariable(name);
  }
  const internal::VariableInfo& variable = graph.variable(id);
  StoredWeight weight{variable.name, variable.initial, variable.role == VariableRole::kTrainable};
  if (checkpoint == nullptr) return weight;
  auto found = checkpoint->variables.find(variable.name + "/EMA");
  const auto is_zero = [](std::byte byte) { return byte == std::byte{0}; };
  if (found == checkpoint->variables.end() || std::ranges::all_of(found->second.bytes(), is_zero)) {
    found = checkpoint->variables.find(variable.name);
  }
  if (found == checkpoint->variables.end() || found->second.type() != variable.type) {
    return Invalid(checkpoint->file.string(), " lacks the variable ", Quoted(variable.name), " of ",
                   variable.type);
  }
  weight.initial = StartingAt(found->second);
  return weight;
}

absl::StatusOr<TowerHandle> TowerToCall(const Graph& graph) {
  const absl::StatusOr<internal::TrainerParts> parts = internal::ReadTrainer(graph);
  if (!parts.ok()) return TowerHandle{.graph = &graph.data()};
  BELFRY_ASSIGN_OR_RETURN(const auto sets, internal::ReadInferenceSets(graph, *parts));
  if (sets.empty()) return Invalid("its graph has no inference tower; call an export of it");
  return sets[0].single.value_or(sets[0].towers[0]);
}

absl::Status ReadFromGraph(const fs::path& path, const Checkpoint* checkpoint,
                           StoredNetwork& network) {
  BELFRY_ASSIGN_OR_RETURN(network.graph, LoadGraph(path, AllOps()));
  const absl::StatusOr<TowerHandle> tower = TowerToCall(network.graph);
  if (!tower.ok()) return WithContext(tower.status(), network.file);
  network.tower = *tower;
  const GraphData& graph = network.graph.data();
  for (int id = 0; id < graph.num_nodes(); ++id) {
    const Node& node = graph.node(id);
    if (node.op->kind != OpKind::kRead || !IsInScope(node.name, tower->name)) continue;
    BELFRY_ASSIGN_OR_RETURN(network.weights[id], WeightOf(graph, node.variable, checkpoint));
  }
  return absl::OkStatus();
}

Output ReadWeight(const StoredWeight& weight, const TensorType& type, const CallOptions& call) {
  const bool trains = call.trainable && weight.is_trainable && IsFloat(type.dtype);
  const VariableOptions options{[&](const Shape&) { return weight.initial; }, type.dtype,
                                trains ? VariableRole::kTrainable : VariableRole::kModelState};
  const Variable variable = GetVariable(weight.name, type.shape, options).primary();
  const InitialValue& first = variable.info().initial;
  if (variable.role() != options.role || first.kind != weight.initial.kind ||
      !first.values.SameBits(weight.initial.values)) {
    Fail("variable ", Quoted(variable.name()), " was created at ",
         variable.info().source.ToString(),
         " with other weights or options. Give this call another scope.");
  }
  // Getters are for what trains: a frozen network stays as it was stored.
  return trains ? GetWeight(weight.name, type.shape, options) : variable.Read();
}

std::vector<Output> CallOnnx(const StoredNetwork& network, const StoredModel::Inputs& inputs,
                             const std::vector<std::string>& outputs, const CallOptions& options) {
  internal::OnnxRequest request{
      .inputs = inputs, .outputs = outputs, .frees_batch = network.frees_batch};
  request.weight = [&](const std::string& name, const Tensor& values, bool trainable) {
    return ReadWeight({name, StartingAt(values), trainable}, values.type(), options);
  };
  for (auto [name, dtype, shape] : network.onnx->inputs()) {
    if (!inputs.contains(name) || !dtype.ok() || !shape) continue;
    Output& given = request.inputs[name];
    internal::RequireCurrent(given);
    if (network.frees_batch) (*shape)[0] = kAny;
    if (given.dtype() != *dtype || !given.shape().IsCompatibleWith(*shape))
      Fail(network.file, " takes ", TensorType{*dtype, *shape}, " as ", Quoted(name), ", not ",
           given.type());
    // Its ops may be right for no other sizes, so the run checks those that are open here.
    for (int axis = 0; axis < shape->rank(); ++axis)
      given = internal::importing::WithSize(given, axis, (*shape)[axis]);
  }
  return internal::importing::OrFail(network.onnx->Import(request));
}

// Copies the ops between some inputs and some outputs into the current graph.
class Inliner {
 public:
  Inliner(const StoredNetwork& network, const CallOptions& options)
      : network_(network),
        source_(network.graph.data()),
        options_(options),
        copies_(source_.num_nodes()) {}

  std::vector<Output> Run(const StoredModel::Inputs& inputs,
                          const std::vector<std::string>& outputs) && {
    for (const auto& [name, value] : inputs) Bind(name, value);
    std::vector<bool> is_needed(copies_.size());
    for (const std::string& name : outputs) is_needed[Find(name)] = true;
    for (int id = source_.num_nodes() - 1; id >= 0; --id) {
      if (!is_needed[id] || copies_[id]) continue;
      for (const int input : source_.node(id).inputs) is_needed[input] = true;
    }
    for (int id = 0; id < source_.num_nodes(); ++id) {
      if (is_needed[id] && !copies_[id]) copies_[id] = Copy(id);
    }
    std::vector<Output> results;
    for (const std::string& name : outputs) results.push_back(copies_[Find(name)]);
    return results;
  }

 private:
  int Find(const std::string& name) const {
    const auto output = std::ranges::find(network_.outputs, name, &internal::NamedOutput::name);
    if (output != network_.outputs.end()) return output->value.id();
    const absl::StatusOr<Output> found = network_.tower.Find(name);
    if (found.ok()) return found->id();
    if (network_.outputs.empty()) Fail(network_.file, ": ", found.status().message());
    std::vector<std::string> names;
    for (const internal::NamedOutput& each : network_.outputs) names.push_back(each.name);
    for (const Node& node : source_.nodes()) names.push_back(node.name);
    Fail(network_.file, " has no tensor ", Quoted(name), "; the nearest is ",
         Quoted(internal::Nearest(name, names)));
  }

  std::string_view NameOf(const Node& node) const {
    return absl::StripPrefix(node.name, network_.tower.name + "/");
  }

  // A name that Named() gave stands for the tensor behind it too.
  void Bind(const std::string& name, const Output& value) {
    internal::RequireCurrent(value);
    int id = Find(name);
    const TensorType& wanted = source_.node(id).type;
    if (value.dtype() != wanted.dtype || !value.shape().IsCompatibleWith(wanted.shape)) {
      Fail(network_.file, " takes ", wanted, " as ", Quoted(name), ", not ", value.type());
    }
    for (copies_[id] = value; source_.node(id).op->name == "Identity"; copies_[id] = value) {
      id = source_.node(id).inputs[0];
    }
  }

  Output Copy(int id) const {
    const Node& node = source_.node(id);
    if (network_.weights.contains(id))
      return ReadWeight(network_.weights.at(id), node.type, options_);
    if (node.op->kind == OpKind::kPlaceholder) {
      Fail(network_.file, " needs its input ", Quoted(NameOf(node)), ", of ", node.type,
           ", for that");
    }
    if (node.op->kind == OpKind::kCollective || node.op->kind == OpKind::kRead) {
      Fail(network_.file, ": ", node.Describe(), " cannot be called: it needs more than its tower");
    }
    std::vector<Output> inputs;
    for (const int input : node.inputs) inputs.push_back(copies_[input]);
    return internal::Emit(*node.op, inputs, node.attrs, NameOf(node), node.custom_gradient);
  }

  const StoredNetwork& network_;
  const GraphData& source_;
  const CallOptions& options_;
  std::vector<Output> copies_;  // By the source's nodes.
};

}  // namespace

absl::StatusOr<StoredModel> StoredModel::Load(const fs::path& path, const fs::path& checkpoint) {
  const auto network = std::make_shared<Network>();
  network->file = path.string();
  if (internal::IsOnnx(path) || internal::MayHoldWeights(path)) {
    if (!checkpoint.empty())
      return Invalid(path.string(), " has its own weights, and takes no checkpoint");
    if (internal::IsOnnx(path)) {
      BELFRY_ASSIGN_OR_RETURN(network->onnx, internal::OnnxModel::Load(path));
      network->notes = network->onnx->notes();
    } else {
      BELFRY_RETURN_IF_ERROR(ReadFromWeights(path, *network));
    }
    return StoredModel(network);
  }
  std::error_code error;
  const bool is_run = fs::is_directory(path, error);
  std::optional<Checkpoint> weights;
  if (!checkpoint.empty()) {
    BELFRY_ASSIGN_OR_RETURN(weights, ReadCheckpoint(checkpoint));
  } else if (is_run) {
    BELFRY_ASSIGN_OR_RETURN(weights, ReadNewestCheckpoint(path));
    if (!weights) return absl::NotFoundError(path.string() + " holds no checkpoint");
  }
  BELFRY_RETURN_IF_ERROR(
      ReadFromGraph(is_run ? path / "graph.pb" : path, weights ? &*weights : nullptr, *network));
  return StoredModel(network);
}

InputSpecs StoredModel::inputs() const {
  InputSpecs specs;
  for (const Output& input : network_->tower.inputs)
    specs.push_back({std::string(absl::StripPrefix(input.name(), network_->tower.name + "/")),
                     input.dtype(), input.shape()});
  if (!network_->onnx) return specs;
  for (const auto& [name, dtype, shape] : network_->onnx->inputs())
    specs.push_back({name, dtype.value_or(kF32), shape.value_or(Shape())});
  return specs;
}

std::vector<std::string> StoredModel::outputs() const {
  std::vector<std::string> names;
  for (const internal::NamedOutput& output : network_->outputs) names.push_back(output.name);
  if (!network_->onnx) return names;
  for (const internal::OnnxPort& port : network_->onnx->outputs()) names.push_back(port.name);
  return names;
}

const std::map<std::string, std::string>& StoredModel::notes() const { return network_->notes; }

Output StoredModel::Call(std::string_view scope, const Inputs& inputs, const std::string& output,
                         const CallOptions& options, Location location) const {
  return CallAll(scope, inputs, {output}, options, location)[0];
}

std::vector<Output> StoredModel::CallAll(std::string_view scope, const Inputs& inputs,
                                         const std::vector<std::string>& outputs,
                                         const CallOptions& options, Location location) const {
  const CallSite site(location);
  const VariableScope shared(scope, Reuse::kIfExists);
  if (network_->onnx) return CallOnnx(*network_, inputs, outputs, options);
  return Inliner(*network_, options).Run(inputs, outputs);
}

}  // namespace belfry
