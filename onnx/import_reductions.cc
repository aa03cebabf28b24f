// Reductions, running sums and softmax, each in the layout in which its input is stored.
#include <algorithm>

#include "belfry/onnx/operators.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/softmax_ops.h"

namespace belfry::internal::importing {
namespace {

using Reduce = std::function<Output(const Output&, const Axes&)>;

Values Reduced(Call& call, const Reduce& reduce) {
  const Value& x = call.In(0);
  const Integers named = call.IntegersOr(1, "axes");
  const bool keeps = call.Flag("keepdims", true);
  const bool takes_all = !call.Flag("noop_with_empty_axes") && named.empty();
  const std::vector<bool> is_reduced =
      takes_all ? std::vector(x.rank(), true) : Call::Marked(named, x.rank());
  std::vector<int> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_reduced[axis]) axes.push_back(x.StoredAxis(axis));
  }
  const Value result(reduce(x.Stored(), axes), x.order());
  return {keeps ? result : result.Squeezed(is_reduced)};
}

Operator Reduction(std::string_view name, Reduce reduce) {
  return {.name = name,
          .import = [reduce = std::move(reduce)](Call& call) { return Reduced(call, reduce); },
          .since = 1};
}

Reduce Keeping(Output (*reduce)(Input, const Axes&, KeepDims)) {
  return [reduce](const Output& x, const Axes& axes) { return reduce(x, axes, kKeepDims); };
}

// Integers go through doubles, and the result is truncated.
Reduce InFloats(Reduce reduce) {
  return [reduce = std::move(reduce)](const Output& x, const Axes& axes) {
    return Cast(reduce(IsFloat(x.dtype()) ? x : Cast(x, kF64), axes), x.dtype());
  };
}

Values ReduceProduct(Call& call) {
  const Value& x = call.In(0);
  if (x.is_known() || x.rank() != 1 || !x.Sizes() || call.Flag("noop_with_empty_axes"))
    return Reduced(call, Keeping(Prod));
  Call::Marked(call.IntegersOr(1, "axes"), 1);
  Dim product = 1;
  for (const Dim& size : call.Sizes(0)) product = Bounded({product, size})[0] * size;
  return {Value::OfSizes({x.dtype(), call.Flag("keepdims", true) ? Shape{1} : Shape()}, {product})};
}

Values RunningSum(Call& call) {
  const Value& x = call.In(0);
  const int axis = x.StoredAxis(Call::AxisAmong(call.KnownIntegers(1).at(0), x.rank()));
  const bool reverse = call.Flag("reverse");
  Output terms = x.Stored();
  if (call.Flag("exclusive")) {
    terms = reverse ? Slice(PadWith(terms, axis, 0, 1, {}), axis, 1)
                    : Slice(PadWith(terms, axis, 1, 0, {}), axis, 0, -1);
  }
  return {{CumSum(terms, axis, reverse), x.order()}};
}

Operator Normalizing(std::string_view name, Output (*softmax)(Input, int)) {
  return {.name = name,
          .import = [softmax](Call& call) -> Values {
            const Value& x = call.In(0);
            const int axis = call.Axis(call.version < 13 ? 1 : -1);
            if (call.version >= 13 || axis == x.rank() - 1)
              return {{softmax(x.Stored(), x.StoredAxis(axis)), x.order()}};
            // It was once over all axes from that one on.
            const Dims dims = x.dims();
            return {Reshape(softmax(Reshape(x.Plain(), {ProductOf(dims, 0, axis),
                                                        ProductOf(dims, axis, dims.size())}),
                                    1),
                            dims)};
          },
          .since = 1};
}

}  // namespace

Operators ReductionOperators() {
  return {
      Reduction("ReduceSum", Keeping(Sum)),
      Reduction("ReduceMax", Keeping(Max)),
      Reduction("ReduceMin", Keeping(Min)),
      Reduction("ReduceMean", InFloats(Keeping(Mean))),
      Reduction("ReduceLogSumExp", InFloats(Keeping(LogSumExp))),
      Reduction("ReduceL1",
                [](const Output& x, const Axes& axes) { return Sum(Abs(x), axes, kKeepDims); }),
      Reduction("ReduceSumSquare",
                [](const Output& x, const Axes& axes) { return Sum(Square(x), axes, kKeepDims); }),
      Reduction("ReduceL2", InFloats([](const Output& x, const Axes& axes) {
                  return Sqrt(Sum(Square(x), axes, kKeepDims));
                })),
      Reduction("ReduceLogSum", InFloats([](const Output& x, const Axes& axes) {
                  return Log(Sum(x, axes, kKeepDims));
                })),
      {.name = "ReduceProd", .import = ReduceProduct, .since = 1},
      {"CumSum", RunningSum},
      Normalizing("Softmax", Softmax),
      Normalizing("LogSoftmax", LogSoftmax),
  };
}

}  // namespace belfry::internal::importing
