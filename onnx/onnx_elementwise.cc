// Elementwise ops in ONNX, in the layout in which their operands are at hand.
#include <algorithm>
#include <numbers>

#include "belfry/onnx/onnx_writer.h"
#include "belfry/onnx/operators.h"
#include "belfry/ops/elementwise_table.h"

namespace belfry::internal {
namespace {

using Name = OnnxWriter::Name;
using Layout = OnnxWriter::Layout;

// Those that ONNX lacks.
class DerivedFunctions {
 public:
  DerivedFunctions(OnnxWriter& writer, DType dtype) : w_(writer), dtype_(dtype) {}

  // Near 0, log(u) / (u - 1) is smooth in the rounded u = 1 + x (Kahan).
  Name Log1p(const Name& x) {
    const Name u = w_.Add("Add", {x, K(1)});
    const Name logarithm = w_.Add("Log", {u});
    const Name near = w_.Add("Mul", {logarithm, w_.Add("Div", {x, w_.Add("Sub", {u, K(1)})})});
    return If("Equal", u, K(1), x, If("Less", w_.Add("Abs", {x}), K(0.5), near, logarithm));
  }

  // With t = tanh(x / 2), it is 2 t / (1 - t).
  Name Expm1(const Name& x) {
    const Name t = w_.Add("Tanh", {w_.Add("Mul", {x, K(0.5)})});
    const Name near = w_.Add("Div", {w_.Add("Add", {t, t}), w_.Add("Sub", {K(1), t})});
    return If("Less", w_.Add("Abs", {x}), K(0.5), near, w_.Add("Sub", {w_.Add("Exp", {x}), K(1)}));
  }

  // One over a zero tells its sign.
  Name Atan2(const Name& y, const Name& x) {
    const auto signed_as = [&](const Name& z) {
      return w_.Add("Add", {z, w_.Add("Reciprocal", {z})});
    };
    const Name angle = w_.Add("Atan", {If("Equal", y, K(0), y, w_.Add("Div", {y, x}))});
    const Name half_turn =
        If("Less", signed_as(y), K(0), K(-std::numbers::pi), K(std::numbers::pi));
    return If("Less", signed_as(x), K(0), w_.Add("Add", {angle, half_turn}), angle);
  }

  Name Mod(const Name& a, const Name& b) {
    if (!IsFloat(dtype_)) return w_.Add("Mod", {a, Harmless(b)});
    const Name rest = w_.Add("Mod", {a, b}, {{"fmod", int64_t{1}}});
    return If("Less", w_.Add("Mul", {rest, w_.Add("Sign", {b})}), K(0), w_.Add("Add", {rest, b}),
              rest);
  }

  Name FloorDiv(const Name& a, const Name& b) {
    const Name multiple = w_.Add("Sub", {a, Mod(a, b)});
    if (IsFloat(dtype_))
      return If("Equal", b, K(0), w_.Add("Div", {a, b}),
                w_.Add("Round", {w_.Add("Div", {multiple, b})}));
    const Name divisor = Harmless(b);
    return If("Equal", divisor, b, w_.Add("Div", {multiple, divisor}), w_.Add("Mul", {a, b}));
  }

 private:
  Name K(double value) { return w_.Constant(Tensor::Scalar(value, dtype_)); }
  Name If(std::string_view how, const Name& a, const Name& b, const Name& then,
          const Name& otherwise) {
    return w_.Add("Where", {w_.Add(how, {a, b}), then, otherwise});
  }
  // 1 for the integers 0 and -1, dividing by which may stop a program.
  Name Harmless(const Name& b) {
    return If("Equal", b, K(0), K(1), If("Equal", b, K(-1), K(1), b));
  }

  OnnxWriter& w_;
  DType dtype_;
};

Name Formula(Elementwise op, const Node& node, Layout layout, OnnxWriter& w) {
  const DType dtype = OnnxWriter::ComputedIn(node.type.dtype);
  const auto in = [&](int index) {
    return w.SaturatingCast(w.Value(node.inputs[index], layout), node.type.dtype, dtype);
  };
  const auto zero = [&] { return w.Constant(Tensor::Scalar(0, dtype)); };
  const auto if_positive = [&](const Name& x, const Name& then, const Name& otherwise) {
    return w.Add("Where", {w.Add("Greater", {x, zero()}), then, otherwise});
  };
  const auto square = [&](const Name& x) { return w.Add("Mul", {x, x}); };
  const auto compare = [&](std::string_view how) {
    return w.Cast(w.Add(how, {in(0), in(1)}), dtype);
  };
  using enum Elementwise;
  switch (op) {
    case kSquare:
      return square(in(0));
    case kRsqrt:
      return w.Add("Reciprocal", {w.Add("Sqrt", {in(0)})});
    // ONNX Runtime's Max, Min and Sign go wrong on some i64 of more than 31 bits.
    case kMaximum:
    case kMinimum: {
      const Name a = in(0);
      const Name b = in(1);
      if (IsFloat(dtype)) return w.Add(op == kMaximum ? "Max" : "Min", {a, b});
      return w.Add("Where", {w.Add(op == kMaximum ? "Greater" : "Less", {a, b}), a, b});
    }
    case kSign: {
      const Name x = in(0);
      if (IsFloat(dtype)) return w.Add("Sign", {x});
      const Name is_positive = w.Cast(w.Add("Greater", {x, zero()}), dtype);
      return w.Add("Sub", {is_positive, w.Cast(w.Add("Less", {x, zero()}), dtype)});
    }
    // Its Sigmoid is 0 below -18, which matters to a logarithm.
    case kSigmoid: {
      const Name power = w.Add("Exp", {w.Add("Neg", {in(0)})});
      return w.Add("Reciprocal", {w.Add("Add", {power, w.Constant(Tensor::Scalar(1, dtype))})});
    }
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
    case kLog1p:
      return DerivedFunctions(w, dtype).Log1p(in(0));
    case kExpm1:
      return DerivedFunctions(w, dtype).Expm1(in(0));
    case kAtan2:
    case kMod:
    case kFloorDiv: {
      const Name a = in(0);
      const Name b = in(1);
      DerivedFunctions derived(w, dtype);
      return op == kAtan2 ? derived.Atan2(a, b)
             : op == kMod ? derived.Mod(a, b)
                          : derived.FloorDiv(a, b);
    }
    case kBroadcastTo:
      return w.Add("Expand", {in(0), w.Dims(node)});
    default:
      break;
  }
  std::vector<Name> operands;
  for (int i = 0; i < InfoOf(op).inputs; ++i) operands.push_back(in(i));
  return w.Add(importing::OperatorFor(op).name, operands);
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
  const DType dtype = node.type.dtype;
  const Name result = Formula(*op, node, layout, writer);
  writer.Define(id, writer.SaturatingCast(result, OnnxWriter::ComputedIn(dtype), dtype), layout);
  return true;
}

}  // namespace belfry::internal
