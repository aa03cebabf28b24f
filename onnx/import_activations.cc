// Functions of single numbers, dropout and random draws.
#include <cmath>

#include "belfry/onnx/operators.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

using In = const std::vector<Output>&;

Operator Unary(std::string_view name, const std::function<Output(const Output&, Call&)>& function) {
  Operator op = Pointwise(name, 1, [function](In in, Call& call) { return function(in[0], call); });
  op.since = 1;
  return op;
}

Operator Plain(std::string_view name, Output (*function)(Input)) {
  return Unary(name, [function](const Output& x, Call&) { return function(x); });
}

Operator Same(std::string_view name, Elementwise ours) {
  Operator op = Unary(name, [ours](const Output& x, Call&) {
    return ours == Elementwise::kRelu && !IsFloat(x.dtype())
               ? Maximum(x, 0)
               : AddOp(BuiltIn(InfoOf(ours).name), {x});
  });
  op.same_as = ours;
  return op;
}

// It leaves sizes, which are whole, as they are.
Operator Rounding(Operator op) {
  op.import = [import = op.import](Call& call) {
    return call.In(0).is_known() || !call.In(0).Sizes() ? import(call) : Values{call.In(0)};
  };
  return op;
}

Operator Negation() {
  Operator op = Same("Neg", Elementwise::kNeg);
  op.import = [import = op.import](Call& call) -> Values {
    const Value& x = call.In(0);
    if (x.is_known() || !x.Sizes()) return import(call);
    Dims sizes = Bounded(*x.Sizes());
    for (Dim& size : sizes) size = size * -1;
    return {Value::OfSizes({x.dtype(), x.shape()}, sizes)};
  };
  return op;
}

Output ScaledElu(const Output& x, double alpha) {
  if (alpha == 1) return Elu(x);
  const Output below = Expm1(Minimum(x, 0)) * alpha;
  return Select(Less(x, 0), below, x);
}

Output AnyGelu(const Output& x, Call& call) {
  return call.Choice("approximate", {"none", "tanh"}) == "tanh" ? GeluTanh(x) : Gelu(x);
}

Output Swish(const Output& x, Call& call) { return x * Sigmoid(x * call.Number("alpha", 1)); }

Output Shrink(const Output& x, Call& call) {
  const double threshold = call.Number("lambd", 0.5);
  const Output moved = x - Sign(x) * call.Number("bias", 0);
  return Select(Greater(Abs(x), threshold), moved, 0);
}

Values Clamp(Call& call) {
  Output x = call.In(0).Stored();
  for (const auto& [input, name, bound] : {std::tuple{1, "min", &Maximum}, {2, "max", &Minimum}}) {
    if (call.Has(input)) x = bound(x, Reshape(call.Plain(input), {}));
    if (call.Has(name)) x = bound(x, call.Number(name, 0));
  }
  return {{x, call.In(0).order()}};
}

Values Leak(Call& call) {
  const Aligned aligned({call.In(0), call.In(1).AsParameter()});
  return {{LeakyRelu(aligned.in[0], aligned.in[1]), aligned.order}};
}

Values Drop(Call& call) {
  call.Ignore("ratio");  // As an attribute, it is from before there was a training mode.
  call.Ignore("seed");
  const Value& x = call.In(0);
  const bool trains = call.Has(2) && call.KnownNumber(2) != 0;
  const double rate = !trains ? 0 : call.Has(1) ? call.KnownNumber(1) : 0.5;
  if (rate == 0) return call.Wants(1) ? Values{x, Fill(x.dims(), 1, kU8)} : Values{x};
  const Output kept = GreaterEqual(RandomUniform(x.dims(), 0, 1, x.dtype()), rate);
  return {x.Plain() * kept / (1 - rate), Cast(kept, kU8)};
}

// The session's seed counts, and not the node's.
Operator Draw(std::string_view name, bool is_normal) {
  return {.name = name,
          .import = [=](Call& call) -> Values {
            call.Ignore("seed");
            const bool is_like = name.ends_with("Like");
            const Dims dims = is_like ? call.In(0).dims() : call.SizesOr(0, "shape");
            const DType dtype = call.DTypeOf("dtype", is_like ? call.In(0).dtype() : kF32);
            if (is_normal)
              return {RandomNormal(dims, call.Number("mean", 0), call.Number("scale", 1), dtype)};
            return {RandomUniform(dims, call.Number("low", 0), call.Number("high", 1), dtype)};
          },
          .folded_inputs = 0,
          .since = 1};
}

}  // namespace

Operators ActivationOperators() {
  using enum Elementwise;
  Operator elu = Unary(
      "Elu", [](const Output& x, Call& call) { return ScaledElu(x, call.Number("alpha", 1)); });
  elu.same_as = kElu;
  return {
      Same("Abs", kAbs),
      Same("Sign", kSign),
      Same("Sqrt", kSqrt),
      Same("Exp", kExp),
      Same("Log", kLog),
      Same("Sin", kSin),
      Same("Cos", kCos),
      Same("Tanh", kTanh),
      Same("Sigmoid", kSigmoid),
      Same("Softplus", kSoftplus),
      Same("Relu", kRelu),
      Same("Erf", kErf),
      Negation(),
      elu,
      Rounding(Same("Floor", kFloor)),
      Rounding(Same("Round", kRound)),
      Rounding(Plain("Ceil", Ceil)),
      Plain("Not", LogicalNot),
      Plain("Log1p", Log1p),
      Plain("Expm1", Expm1),
      Plain("Tan", Tan),
      Plain("Asin", Asin),
      Plain("Acos", Acos),
      Plain("Atan", Atan),
      Plain("Sinh", Sinh),
      Plain("Cosh", Cosh),
      Plain("Asinh", Asinh),
      Plain("Acosh", Acosh),
      Plain("Atanh", Atanh),
      Plain("Mish", Mish),
      Plain("HardSwish", HardSwish),
      Unary("Gelu", AnyGelu),
      Unary("Swish", Swish),
      Unary("Shrink", Shrink),
      Unary("Reciprocal", [](const Output& x, Call&) { return 1 / x; }),
      Unary("Softsign", [](const Output& x, Call&) { return x / (Abs(x) + 1); }),
      Unary("LeakyRelu",
            [](const Output& x, Call& call) { return LeakyRelu(x, call.Number("alpha", 0.01F)); }),
      Unary("ThresholdedRelu",
            [](const Output& x, Call& call) {
              return Select(Greater(x, call.Number("alpha", 1)), x, 0);
            }),
      Unary("HardSigmoid",
            [](const Output& x, Call& call) {
              return Clip(x * call.Number("alpha", 0.2F) + call.Number("beta", 0.5), 0, 1);
            }),
      Unary("Celu",
            [](const Output& x, Call& call) {
              return Relu(x) + Minimum(Expm1(Minimum(x, 0) / call.Number("alpha", 1)) *
                                           call.Number("alpha", 1),
                                       0);
            }),
      Unary("Selu",
            [](const Output& x, Call& call) {
              return ScaledElu(x, call.Number("alpha", 1.6732632423543772)) *
                     call.Number("gamma", 1.0507009873554805);
            }),
      Pointwise("GeGLU", 2, [](In in, Call& call) { return AnyGelu(in[0], call) * in[1]; }),
      Pointwise("SwiGLU", 2, [](In in, Call& call) { return Swish(in[0], call) * in[1]; }),
      {.name = "Clip", .import = Clamp, .since = 6},
      {"PRelu", Leak},
      {"Dropout", Drop},
      Draw("RandomUniform", false),
      Draw("RandomUniformLike", false),
      Draw("RandomNormal", true),
      Draw("RandomNormalLike", true),
  };
}

}  // namespace belfry::internal::importing
