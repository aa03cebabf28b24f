#include "belfry/tests/fuzz/graph_mutator.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "belfry/ops/registry.h"

namespace belfry::fuzz {
namespace {

constexpr std::string_view kDTypes[] = {"f32", "f64", "i32", "i64", "u8"};
constexpr double kNumbers[] = {0,
                               -1,
                               0.5,
                               1e-300,
                               1e30,
                               -1e300,
                               std::numeric_limits<double>::infinity(),
                               std::numeric_limits<double>::quiet_NaN()};

void Mutate(google::protobuf::RepeatedField<int64_t>& integers, Mutator& mutator) {
  if (integers.empty() || mutator.OneIn(8)) return integers.Add(mutator.IntegerFor(1));
  if (mutator.OneIn(8)) return integers.RemoveLast();
  int64_t& integer = mutator.Pick(integers);
  integer = mutator.IntegerFor(integer);
}

void Mutate(proto::TypeDef& type, Mutator& mutator) {
  if (mutator.OneIn(4)) return type.set_dtype(mutator.Pick(kDTypes));
  Mutate(*type.mutable_shape(), mutator);
}

void Mutate(proto::TensorDef& tensor, Mutator& mutator) {
  if (mutator.OneIn(4)) return mutator.MutateBytes(*tensor.mutable_data());
  Mutate(*tensor.mutable_type(), mutator);
  const auto& sizes = tensor.type().shape();
  const TensorType type{ParseDType(tensor.type().dtype()).value_or(kU8),
                        Shape(std::span(sizes.data(), sizes.size()))};
  if (type.shape.Check().ok() && type.shape.is_known() && type.bytes() <= 4096) {
    tensor.mutable_data()->resize(type.bytes(), 1);
  }
}

void Mutate(proto::AttrDef& attr, Mutator& mutator) {
  if (attr.has_integer()) attr.set_integer(mutator.IntegerFor(attr.integer()));
  if (attr.has_number()) attr.set_number(mutator.Pick(kNumbers));
  if (attr.has_text()) attr.set_text(mutator.Pick(kDTypes));
  if (attr.has_integers()) Mutate(*attr.mutable_integers()->mutable_values(), mutator);
  if (attr.has_tensor()) Mutate(*attr.mutable_tensor(), mutator);
}

void Mutate(proto::VariableDef& variable, Mutator& mutator) {
  if (mutator.OneIn(2)) return Mutate(*variable.mutable_type(), mutator);
  variable.set_role(static_cast<proto::VariableDef::Role>(mutator.Below(3)));
  variable.set_device(absl::StrCat("cpu:", mutator.Below(2)));
  proto::InitialValueDef& initial = *variable.mutable_initial();
  initial.set_kind(static_cast<proto::InitialValueDef::Kind>(mutator.Below(6)));
  initial.set_scale(mutator.Pick(kNumbers));
}

void AppendNode(proto::NodeDef node, proto::GraphDef& graph, Mutator& mutator) {
  node.set_name(absl::StrCat("added", graph.nodes_size()));
  node.clear_control_inputs();
  for (std::string& input : *node.mutable_inputs()) input = mutator.Pick(graph.nodes()).name();
  *graph.add_nodes() = std::move(node);
}

}  // namespace

void MutateGraph(proto::GraphDef& graph, const proto::GraphDef& donor, Mutator& mutator) {
  if (graph.nodes().empty()) return;
  const int id = mutator.Below(graph.nodes_size());
  proto::NodeDef& node = *graph.mutable_nodes(id);
  const std::string earlier = graph.nodes(mutator.Below(std::max(id, 1))).name();
  // Later nodes mostly refuse a change to this one, which would hide it.
  if (mutator.OneIn(4)) graph.mutable_nodes()->DeleteSubrange(id + 1, graph.nodes_size() - id - 1);
  switch (mutator.Below(16)) {
    case 0:
      return node.set_op(std::next(AllOps().begin(), mutator.Below(AllOps().size()))->first);
    case 1:
      return node.set_device(absl::StrCat("cpu:", mutator.Below(3)));
    case 2:
      return mutator.OneIn(2) ? node.add_inputs(earlier) : node.add_control_inputs(earlier);
    case 3:
      if (!graph.variables().empty()) Mutate(mutator.Pick(*graph.mutable_variables()), mutator);
      return;
    case 4:
    case 5:
      if (!donor.nodes().empty()) AppendNode(mutator.Pick(donor.nodes()), graph, mutator);
      return;
    default:
      if (!node.attrs().empty()) return Mutate(mutator.Pick(*node.mutable_attrs()), mutator);
      if (!node.inputs().empty()) mutator.Pick(*node.mutable_inputs()) = earlier;
  }
}

}  // namespace belfry::fuzz
