// Arithmetic, comparisons, logic and casts, on tensors and on sizes. ONNX's integers wrap around
// where ours saturate.
#include <algorithm>
#include <cmath>

#include "belfry/graph/graph_data.h"
#include "belfry/onnx/onnx_file.h"
#include "belfry/onnx/operators.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

using In = const std::vector<Output>&;
using MaybeDim = std::optional<Dim>;

Output Wide(const Output& x) { return IsFloat(x.dtype()) ? x : Cast(x, kI64); }

Output Wrapped(const Output& x, DType dtype) {
  if (IsFloat(x.dtype()) || IsFloat(dtype) || SizeOf(dtype) >= SizeOf(x.dtype()))
    return Cast(x, dtype);
  const int64_t count = int64_t{1} << (8 * SizeOf(dtype));
  const Output rest = Mod(Wide(x), count);
  return Cast(dtype == kU8 ? rest : rest - GreaterEqual(rest, count / 2) * count, dtype);
}

void RequireOneDType(In in) {
  if (in[0].dtype() != in[1].dtype())
    Fail("the dtypes ", in[0].dtype(), " and ", in[1].dtype(), " differ");
}

Operator Arithmetic(std::string_view name, std::optional<Elementwise> same_as,
                    Output (*function)(const Operand&, const Operand&),
                    MaybeDim (*on_sizes)(const Dim&, const Dim&)) {
  Operator op = Pointwise(name, 2, [function](In in, Call&) {
    RequireOneDType(in);
    return Wrapped(function(Wide(in[0]), Wide(in[1])), in[0].dtype());
  });
  op.same_as = same_as;
  op.on_sizes = on_sizes;
  return op;
}

Output Divide(const Operand& a, const Operand& b) {
  if (IsFloat(a.tensor.dtype())) return a / b;
  const Output quotient = FloorDiv(Abs(a.tensor), Abs(b.tensor));
  const Output sign = Sign(a.tensor);
  return quotient * (sign * Sign(b.tensor));
}

Output Remainder(In in, Call& call) {
  RequireOneDType(in);
  if (!call.Flag("fmod")) return Mod(in[0], in[1]);
  const Output a = Wide(in[0]);
  const Output size = Abs(a);
  const Output rest = Mod(size, Abs(Wide(in[1])));
  return Cast(rest * Sign(a), in[0].dtype());
}

Output Power(In in, Call& call) {
  const Value& exponent = call.In(1);
  const DType dtype = in[0].dtype();
  if (IsFloat(dtype) && exponent.is_constant() && exponent.rank() <= call.In(0).rank() &&
      exponent.shape().num_elements() == 1) {
    if (call.KnownNumber(1) == 2) return Square(in[0]);
    if (call.KnownNumber(1) == 3) return Square(in[0]) * in[0];
  }
  const DType computed = IsFloat(dtype) && in[1].dtype() == dtype ? dtype : kF64;
  const Output base = Cast(in[0], computed);
  return Cast(Pow(base, Cast(in[1], computed)), dtype);
}

// A size that a feed decides is at least its offset, if it grows with the feed, and below 2^31.
bool AlwaysBelow(const Dim& a, const Dim& b) {
  if (!a.source) return (!b.source || b.factor > 0) && a.size < b.size;
  return !b.source && b.size >= INT32_MAX;
}

MaybeDim Extreme(const Dim& a, const Dim& b, bool wants_larger) {
  const auto at_most = [](const Dim& x, const Dim& y) {
    return AreSame(x, y) || AlwaysBelow(x, y) || (!x.source && y.factor > 0 && x.size == y.size);
  };
  if (at_most(a, b)) return wants_larger ? b : a;
  if (at_most(b, a)) return wants_larger ? a : b;
  return std::nullopt;
}

// Negative if a is below b, and so on; nothing if that depends on the feeds.
std::optional<int> Compare(const Dim& a, const Dim& b) {
  if (AreSame(a, b)) return 0;
  if (AlwaysBelow(a, b)) return -1;
  return AlwaysBelow(b, a) ? std::optional(1) : std::nullopt;
}

template <typename Relation>
Operator Comparison(std::string_view name, Output (*function)(const Operand&, const Operand&)) {
  Operator op =
      Pointwise(name, 2, [function](In in, Call&) { return Cast(function(in[0], in[1]), kU8); });
  op.on_sizes = [](const Dim& a, const Dim& b) -> MaybeDim {
    const std::optional<int> order = Compare(a, b);
    return order ? MaybeDim(Relation()(*order, 0) ? 1 : 0) : std::nullopt;
  };
  return op;
}

Operator Variadic(std::string_view name, Output (*function)(const Operand&, const Operand&),
                  MaybeDim (*on_sizes)(const Dim&, const Dim&) = nullptr) {
  Operator op = Pointwise(name, SIZE_MAX, [name, function](In in, Call&) {
    Output result = in[0];
    for (const Output& x : std::span(in).subspan(1)) result = function(result, x);
    return name == "Mean" ? result / std::ssize(in) : result;
  });
  op.on_sizes = on_sizes;
  return op;
}

Values Convert(const Value& x, DType dtype, bool to_bool, Call& call) {
  call.Ignore("saturate");  // These two are for floats of 8 bits.
  call.Ignore("round_mode");
  if (to_bool) return {{Cast(NotEqual(x.Stored(), 0), kU8), x.order()}};
  if (x.dtype() == dtype) return {x};
  if (const std::optional<Dims> sizes = x.Sizes(); sizes && !x.is_known() && dtype != kU8)
    return {Value::OfSizes({dtype, x.shape()}, *sizes)};
  return {{Wrapped(x.Stored(), dtype), x.order()}};
}

Values ConvertLike(Call& call) {
  const DType dtype = call.In(1).dtype();
  if (dtype == kU8 && call.In(0).dtype() != kU8)
    Fail("Belfry cannot tell whether it casts to bool or to uint8");
  return Convert(call.In(0), dtype, false, call);
}

// A comparison of floats chooses among floats without becoming bytes, so that all is one loop.
Output Choose(In in, Call& /*call*/) {
  const bool was_cast = in[0].op() == "Cast" && InputOf(in[0], 0).dtype() == in[1].dtype();
  return Select(was_cast ? InputOf(in[0], 0) : Cast(in[0], in[1].dtype()), in[1], in[2]);
}

Output FindInfinities(In in, Call& call) {
  Output found = ZerosLike(in[0]);
  if (call.Flag("detect_negative", true)) found = found + Equal(in[0], -INFINITY);
  if (call.Flag("detect_positive", true)) found = found + Equal(in[0], INFINITY);
  return Cast(found, kU8);
}

Operator Rearranging(Operator op, unsigned moves) {
  op.moves = moves;
  return op;
}

}  // namespace

Operator Pointwise(std::string_view name, size_t inputs,
                   std::function<Output(In, Call&)> function) {
  return {name, [inputs, function = std::move(function)](Call& call) -> Values {
            if (inputs != SIZE_MAX && call.inputs.size() > inputs)
              Fail("it takes ", inputs, " inputs, not ", call.inputs.size());
            Values operands = {call.In(0)};
            for (size_t i = 1; i < (inputs == SIZE_MAX ? call.inputs.size() : inputs); ++i)
              operands.push_back(call.In(i));
            const Aligned aligned(operands);
            return {{function(aligned.in, call), aligned.order}};
          }};
}

Operators ArithmeticOperators() {
  using enum Elementwise;
  const auto add = [](const Operand& a, const Operand& b) { return a + b; };
  Operator remainder = Pointwise("Mod", 2, Remainder);
  remainder.on_sizes = [](const Dim& a, const Dim& b) -> MaybeDim {
    Bounded({a, b});
    return a.source || b.source ? MaybeDim(a - a / b * b) : std::nullopt;
  };
  Operator power = Pointwise("Pow", 2, Power);
  power.same_as = kPow;
  return {
      Arithmetic("Add", kAdd, add,
                 [](const Dim& a, const Dim& b) -> MaybeDim { return Bounded({a, b})[0] + b; }),
      Arithmetic(
          "Sub", kSub, [](const Operand& a, const Operand& b) { return a - b; },
          [](const Dim& a, const Dim& b) -> MaybeDim { return Bounded({a, b})[0] - b; }),
      Arithmetic(
          "Mul", kMul, [](const Operand& a, const Operand& b) { return a * b; },
          [](const Dim& a, const Dim& b) -> MaybeDim { return Bounded({a, b})[0] * b; }),
      Arithmetic("Div", kDiv, Divide,
                 [](const Dim& a, const Dim& b) -> MaybeDim {
                   Bounded({a, b});
                   if (!a.source && !b.source && b.size != 0) return a.size / b.size;
                   return a.factor < 0 || (!b.source && b.size < 1) ? std::nullopt
                                                                    : MaybeDim(a / b);
                 }),
      remainder,
      power,
      Variadic("Sum", add),
      Variadic("Mean", add),
      Variadic("Max", Maximum, [](const Dim& a, const Dim& b) { return Extreme(a, b, true); }),
      Variadic("Min", Minimum, [](const Dim& a, const Dim& b) { return Extreme(a, b, false); }),
      Comparison<std::equal_to<>>("Equal", Equal),
      Comparison<std::less<>>("Less", Less),
      Comparison<std::less_equal<>>("LessOrEqual", LessEqual),
      Comparison<std::greater<>>("Greater", Greater),
      Comparison<std::greater_equal<>>("GreaterOrEqual", GreaterEqual),
      Pointwise("And", 2, [](In in, Call&) { return LogicalAnd(in[0], in[1]); }),
      Pointwise("Or", 2, [](In in, Call&) { return LogicalOr(in[0], in[1]); }),
      Pointwise("Xor", 2, [](In in, Call&) { return LogicalXor(in[0], in[1]); }),
      Pointwise("IsNaN", 1, [](In in, Call&) { return Cast(NansOf(in[0]), kU8); }),
      Pointwise("IsInf", 1, FindInfinities),
      Rearranging(Pointwise("Where", 3, Choose), 0b110),
      {"Cast",
       [](Call& call) {
         return Convert(call.In(0), call.DTypeOf("to"), call.Integer("to") == kOnnxBool, call);
       }},
      {.name = "CastLike", .import = ConvertLike, .folded_inputs = 1},
  };
}

}  // namespace belfry::internal::importing
