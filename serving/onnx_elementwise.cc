// Elementwise ops in ONNX, in the layout in which their operands are at hand.
#include <algorithm>

#include "belfry/ops/elementwise_table.h"
#include "belfry/serving/onnx_writer.h"

namespace belfry::internal {
namespace {

using Name = OnnxWriter::Name;
using Layout = OnnxWriter::Layout;

Name Formula(Elementwise op, const Node& node, Layout layout, OnnxWriter& w) {
  const auto in = [&](int index) { return w.Value(node.inputs[index], layout); };
  const auto zero = [&] { return w.Constant(Tensor::Scalar(0, node.type.dtype)); };
  const auto if_positive = [&](const Name& x, const Name& then, const Name& otherwise) {
    return w.Add("Where", {w.Add("Greater", {x, zero()}), then, otherwise});
  };
  const auto square = [&](const Name& x) { return w.Add("Mul", {x, x}); };
  const auto compare = [&](std::string_view how) {
    return w.Cast(w.Add(how, {in(0), in(1)}), node.type.dtype);
  };
  using enum Elementwise;
  switch (op) {
    case kSquare:
      return square(in(0));
    case kRsqrt:
      return w.Add("Reciprocal", {w.Add("Sqrt", {in(0)})});
    case kMaximum:
      return w.Add("Max", {in(0), in(1)});
    case kMinimum:
      return w.Add("Min", {in(0), in(1)});
    case kEqual:
    case kLess:
      return compare(node.op->name);
    case kLessEqual:
      return compare("LessOrEqual");
    case kSelect:
      return w.Add("Where", {w.Add("Equal", {in(0), zero()}), in(2), in(1)});
    case kReluGrad:
      return if_positive(in(1), in(0), zero());
    case kLeakyRelu: {
      const Node& slope = w.graph().node(node.inputs[1]);
      if (slope.op->kind == OpKind::kConstant && slope.type.shape.rank() == 0) {
        return w.Add("LeakyRelu", {in(0)}, {{"alpha", slope.attrs.tensor("value").At(0)}});
      }
      return if_positive(in(0), in(0), w.Add("Mul", {in(0), in(1)}));
    }
    case kLeakyReluGrad:
      return if_positive(in(1), in(0), w.Add("Mul", {in(0), in(2)}));
    case kScaledDifference:
      return w.Add("Mul", {w.Add("Sub", {in(0), in(1)}), in(2)});
    case kSquaredDeviation:
      return square(w.Add("Sub", {in(0), in(1)}));
    case kAdd:
    case kSub:
    case kMul:
    case kDiv:
    case kPow:
      return w.Add(node.op->name, {in(0), in(1)});
    case kBroadcastTo:
      return w.Add("Expand", {in(0), w.Dims(node)});
    case kNeg:
    case kAbs:
    case kSign:
    case kSqrt:
    case kExp:
    case kLog:
    case kSin:
    case kCos:
    case kFloor:
    case kRound:
    case kTanh:
    case kSigmoid:
    case kSoftplus:
    case kElu:
    case kRelu:
      break;
  }
  return w.Add(node.op->name, {in(0)});
}

}  // namespace

bool TranslateElementwise(int id, OnnxWriter& writer) {
  const Node& node = writer.graph().node(id);
  const std::optional<Elementwise> op = FindElementwise(node.op->name);
  if (!op) return false;
  const bool follows_convolution =
      node.type.shape.rank() == 4 && *op != Elementwise::kBroadcastTo &&
      std::ranges::any_of(
          node.inputs, [&](int input) { return writer.LayoutOf(input) == Layout::kChannelsFirst; });
  const Layout layout = follows_convolution ? Layout::kChannelsFirst : Layout::kPlain;
  writer.Define(id, Formula(*op, node, layout, writer), layout);
  return true;
}

}  // namespace belfry::internal
