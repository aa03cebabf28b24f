// Composites in ONNX: as their bodies or, where those must know every size, as operators of its
// own.
#include "belfry/base/status.h"
#include "belfry/graph/scopes.h"
#include "belfry/onnx/onnx_writer.h"
#include "belfry/ops/composite.h"
#include "belfry/ops/recurrence.h"
#include "belfry/proto/onnx.pb.h"

namespace belfry::internal {
namespace {

using Name = OnnxWriter::Name;

// The body's placeholders stand for `inputs`.
absl::StatusOr<std::vector<Name>> WriteBody(const Expansion& body, const std::vector<Name>& inputs,
                                            const std::vector<int>& wanted, OnnxWriter& nested) {
  for (int id = 0; id < std::ssize(inputs); ++id)
    nested.Define(id, inputs[id], OnnxWriter::Layout::kPlain);
  for (const int id : body.NodesFor(wanted)) {
    nested.BeginNode(body.node(id));
    BELFRY_RETURN_IF_ERROR(TranslateOp(id, nested));
  }
  std::vector<Name> names;
  for (const int id : wanted) names.push_back(nested.Value(id));
  return names;
}

class CompositeWriter {
 public:
  CompositeWriter(const Node& node, OnnxWriter& writer) : node_(node), w_(writer) {
    for (const int input : node.inputs) types_.push_back(w_.graph().node(input).type);
  }

  absl::StatusOr<Name> Translate() {
    const std::string& op = node_.op->composite->name;
    if (OrderOf(node_.attrs) > 0 || op == "RecurrenceGrad")
      return absl::UnimplementedError("Belfry knows no ONNX operator for this gradient");
    if (op == "Size") {
      const Name size = w_.Add(node_.attrs.text("operation"), {Carried(0), Carried(1)});
      return w_.Add("ConstantOfShape",
                    {w_.Add("Concat", {size, w_.Constant(Integers{0})}, {{"axis", int64_t{0}}})});
    }
    if (op == "Range") {
      const Name numbers = w_.Add("Range", {Scalar(0), w_.Add("Squeeze", {Carried(0)}), Scalar(1)});
      return w_.SaturatingCast(numbers, kI64, node_.type.dtype);
    }
    if (op == "Ranking")
      return w_.Cast(
          w_.Add("TopK", {Wide(), w_.Size(node_.inputs[0], node_.type.shape.rank() - 1)}, {}, 2),
          kI32);
    if (op == "CumSum") {
      return Narrowed(w_.Add("CumSum", {Wide(), Scalar(node_.attrs.integer("axis"))},
                             {{"reverse", int64_t{node_.attrs.integer("reverse") != 0}}}));
    }
    if (op == "Prod")
      return Narrowed(
          w_.Add("ReduceProd", {Wide()}, {{"axes", Integers{node_.attrs.integer("axis")}}}));
    return op == "Recurrence" ? Scan() : Inline();
  }

 private:
  Name In(size_t index) { return w_.Value(node_.inputs[index]); }
  Name Carried(int index) { return w_.Size(node_.inputs[index], 0); }
  Name Scalar(int64_t value) { return w_.Constant(Tensor::Scalar(value, kI64)); }
  Name Wide() {
    return w_.SaturatingCast(In(0), types_[0].dtype, OnnxWriter::ComputedIn(types_[0].dtype));
  }
  Name Narrowed(const Name& x) {
    return w_.SaturatingCast(x, OnnxWriter::ComputedIn(node_.type.dtype), node_.type.dtype);
  }

  absl::StatusOr<Name> Inline() {
    BELFRY_ASSIGN_OR_RETURN(const Expansion body,
                            Expand(*node_.op, node_.attrs, types_, node_.source));
    std::vector<Name> inputs;
    for (size_t i = 0; i < types_.size(); ++i) inputs.push_back(In(i));
    OnnxWriter nested = w_.Nested(body.graph.data());
    BELFRY_ASSIGN_OR_RETURN(const auto names,
                            WriteBody(body, inputs, {body.results[ResultOf(node_.attrs)]}, nested));
    return names[0];
  }

  // With the inputs of RecurOnce().
  Expansion OneStep() const {
    Expansion step;
    const GraphScope scope(step.graph);
    std::vector<TensorType> types = types_;
    types[0].shape = types[0].shape.Subshape(1, 3);
    Outputs in;
    for (const TensorType& type : types) in.push_back(Placeholder("in", type.dtype, type.shape));
    for (const Output& result : RecurOnce(in[0], in[1], in[2], std::span(in).subspan(3)))
      step.results.push_back(result.id());
    return step;
  }

  // A Scan's body takes the states and one step of the gates, and gives the states and one step of
  // the result. ONNX's own LSTM would give no c but the last.
  absl::StatusOr<Name> Scan() {
    const Expansion step = OneStep();
    onnx::GraphProto body;
    body.set_name(w_.NewName());
    OnnxWriter nested = w_.Nested(step.graph.data(), &body);
    std::vector<Name> inner = {w_.NewName(), In(1), In(2)};
    std::vector<Name> outer;
    for (size_t state = inner.size(); state < types_.size(); ++state) {
      outer.push_back(In(state));
      OnnxWriter::Describe(inner.emplace_back(w_.NewName()), types_[state], *body.add_input());
    }
    outer.push_back(In(0));
    OnnxWriter::Describe(inner[0], step.node(0).type, *body.add_input());
    std::vector<int> wanted = step.results;
    wanted.back() = step.results[ResultOf(node_.attrs)];
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Name> results,
                            WriteBody(step, inner, wanted, nested));
    for (size_t i = 0; i < results.size(); ++i)
      OnnxWriter::Describe(nested.Add("Identity", {results[i]}), step.node(wanted[i]).type,
                           *body.add_output());

    Name steps =
        w_.Add("Scan", outer, {{"num_scan_inputs", int64_t{1}}}, static_cast<int>(results.size()));
    onnx::AttributeProto& attribute = *w_.LatestIfMaking(steps)->add_attribute();
    attribute.set_name("body");
    attribute.set_type(onnx::AttributeProto::GRAPH);
    *attribute.mutable_g() = std::move(body);
    return steps;
  }

  const Node& node_;
  OnnxWriter& w_;
  std::vector<TensorType> types_;
};

}  // namespace

absl::Status TranslateComposite(int id, OnnxWriter& writer) {
  BELFRY_ASSIGN_OR_RETURN(Name result,
                          CompositeWriter(writer.graph().node(id), writer).Translate());
  writer.Define(id, std::move(result), OnnxWriter::Layout::kPlain);
  return absl::OkStatus();
}

}  // namespace belfry::internal
