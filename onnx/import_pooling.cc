// Pooling over any number of axes, one after the other.
#include <algorithm>
#include <cmath>

#include "belfry/onnx/operators.h"
#include "belfry/onnx/sliding.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

enum class Pooling { kMax, kMean, kMeanWithPadding, kSum };

constexpr int64_t kMaxTaps = 1024;

// What ceil_mode adds after the padding. It never counts, and no window starts past the input.
int64_t OverhangOf(const Sliding& along, bool rounds_up) {
  return rounds_up && !along.is_same
             ? std::clamp<int64_t>(along.reach() - 1 - along.after, 0, along.stride - 1)
             : 0;
}

bool SuitsOurPooling(const Sliding& along) {
  return along.dilation == 1 && std::max(along.before, along.after) < along.kernel;
}

// One slice for each tap of the window.
std::vector<Output> TapsOf(const Output& padded, int axis, const Sliding& along) {
  if (along.is_same && along.stride > 1) Fail("Belfry must know the size that it pads");
  if (along.kernel > kMaxTaps) Fail("its kernel is past the limit of ", kMaxTaps);
  std::vector<Output> taps;
  for (int64_t first = 0; first < along.reach(); first += along.dilation) {
    const int64_t rest = along.reach() - 1 - first;
    taps.push_back(Slice(padded, axis, first, rest == 0 ? kToTheEnd : -rest, along.stride));
  }
  return taps;
}

Output PoolByTaps(const Output& x, int axis, const Sliding& along, int64_t overhang, Pooling kind) {
  const int64_t after = along.after + overhang;
  if (kind == Pooling::kMax) {
    const std::vector<Output> taps =
        TapsOf(PadWith(x, axis, along.before, after, Constant(-INFINITY, x.dtype())), axis, along);
    Output largest = taps[0];
    for (const Output& tap : std::span(taps).subspan(1)) largest = Maximum(largest, tap);
    return largest;
  }
  const Output sum = AddN(TapsOf(PadWith(x, axis, along.before, after, {}), axis, along));
  if (kind == Pooling::kSum) return sum;
  Dims dims(x.rank(), 1);
  dims[axis] = DimOf(x, axis);
  const Output ones = Fill(dims, 1, x.dtype());
  const Output counted = PadWith(ones, axis, along.before, along.after,
                                 Constant(kind == Pooling::kMean ? 0 : 1, x.dtype()));
  return sum / AddN(TapsOf(PadWith(counted, axis, 0, overhang, {}), axis, along));
}

Output Pool(Output x, Call& call, Pooling kind) {
  std::vector<Sliding> slidings = SlidingsOf(call, {});
  const bool rounds_up = call.Flag("ceil_mode") && !call.Text("auto_pad").starts_with("SAME");
  const auto is_padded = [](const Sliding& along) {
    return along.is_same || along.before + along.after > 0;
  };
  if (kind == Pooling::kMeanWithPadding && rounds_up &&
      std::ranges::max(slidings, {}, &Sliding::dilation).dilation > 1) {
    Fail("ONNX leaves open what count_include_pad counts with both ceil_mode and dilations");
  }
  if (kind == Pooling::kMeanWithPadding && std::ranges::none_of(slidings, is_padded))
    kind = Pooling::kMean;
  if (slidings.size() == 2 && std::ranges::all_of(slidings, SuitsOurPooling) &&
      (kind == Pooling::kMax || kind == Pooling::kMean)) {
    for (Sliding& along : slidings) along.after += OverhangOf(along, rounds_up);
    const Window window = WindowOf(slidings);
    const Size2D size(slidings[0].kernel, slidings[1].kernel);
    return kind == Pooling::kMax ? MaxPool(x, size, {window.stride, window.padding})
                                 : AvgPool(x, size, {window.stride, window.padding});
  }
  for (int i = 0; i < std::ssize(slidings); ++i)
    x = PoolByTaps(x, i + 1, slidings[i], OverhangOf(slidings[i], rounds_up), kind);
  return x;
}

Operator Pooled(std::string_view name, const std::function<Output(const Output&, Call&)>& pool) {
  return {.name = name,
          .import = [pool](Call& call) -> Values {
            const Order order = ChannelsLast(call.In(0, 3).rank());
            return {{pool(call.In(0).As(order), call), order}};
          },
          .since = 2};
}

Operator Global(std::string_view name, Output (*reduce)(Input, const Axes&, KeepDims)) {
  Operator op = Pooled(name, [reduce](const Output& x, Call&) {
    const Order all = PlainOrder(x.rank() - 1);
    return reduce(x, std::vector(all.begin() + 1, all.end()), kKeepDims);
  });
  op.since = 1;
  return op;
}

Output Largest(const Output& x, Call& call) {
  call.Ignore("storage_order");  // Of an output that we lack.
  return Cast(Pool(IsFloat(x.dtype()) ? x : Cast(x, kF32), call, Pooling::kMax), x.dtype());
}

Output Length(const Output& x, Call& call) {
  const auto p = static_cast<double>(call.Integer("p", 2));
  return Pow(Pool(Pow(Abs(x), p), call, Pooling::kSum), 1 / p);
}

}  // namespace

Operators PoolingOperators() {
  return {
      Pooled("MaxPool", Largest),
      Pooled("AveragePool",
             [](const Output& x, Call& call) {
               return Pool(
                   x, call,
                   call.Flag("count_include_pad") ? Pooling::kMeanWithPadding : Pooling::kMean);
             }),
      Pooled("LpPool", Length),
      Global("GlobalAveragePool", Mean),
      Global("GlobalMaxPool", Max),
  };
}

}  // namespace belfry::internal::importing
