// Slices, splits and padding. Where a free size would make ONNX clamp a bound, the run fails
// instead.
#include <algorithm>

#include "belfry/onnx/operators.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

// Exporters write a bound past this for "as far as it goes".
constexpr int64_t kFar = INT32_MAX;

Output NumberOf(const Dim& size) { return Value::OfSizes({kI64, {}}, {size}).Plain(); }

Output Pick(const Output& x, int axis, const Dim& first, const Dim& count, int64_t step) {
  const Output offsets = Range(count, kI64) * step;
  return Gather(x, offsets + NumberOf(first), axis);
}

Output SliceOfKnown(const Output& x, int axis, int64_t begin, int64_t end, int64_t step) {
  const int64_t length = x.shape()[axis];
  const int64_t back = step < 0 ? 1 : 0;
  begin = std::max<int64_t>(std::min(begin < 0 ? begin + length : begin, length - back), 0);
  end = std::clamp(end < 0 ? end + length : end, -back, length - back);
  if (step > 0) return Slice(x, axis, begin, std::max(begin, end), step);
  return length == 0
             ? x
             : Pick(x, axis, begin, std::max<int64_t>(begin - end - step - 1, 0) / -step, step);
}

Output SliceAlong(const Output& x, int axis, Dim begin, Dim end, int64_t step) {
  if (step == 0) Fail("its step is 0");
  step = std::clamp(step, -kFar, kFar);
  const Dim length = DimOf(x, axis);
  if (!begin.source && !end.source && !length.source)
    return SliceOfKnown(x, axis, begin.size, end.size, step);
  if (!begin.source && !end.source && step > 0)
    return Slice(x, axis, begin.size <= -kFar ? 0 : begin.size,
                 end.size >= kFar ? kToTheEnd : end.size, step);
  const int64_t back = step < 0 ? 1 : 0;
  for (Dim* bound : {&begin, &end}) {
    if (!bound->source && (bound->size >= kFar || bound->size <= -kFar)) {
      *bound = bound->size > 0 ? length + -back : Dim(bound == &end ? -back : 0);
    } else if (bound->source ? Bounded({*bound})[0].factor < 0 && bound->size <= 0
                             : bound->size < 0) {
      *bound = length - *bound * -1;
    }
  }
  const int64_t stride = std::abs(step);
  return Pick(x, axis, begin, ((step > 0 ? end - begin : begin - end) + (stride - 1)) / stride,
              step);
}

Values Sliced(Call& call) {
  const Value& x = call.In(0);
  const Dims begins = call.SizesOr(1, "starts");
  const Dims ends = call.SizesOr(2, "ends");
  Integers axes = call.IntegersOr(3, "axes");
  for (int64_t axis = 0; !call.Has(3) && !call.Has("axes") && axis < std::ssize(begins); ++axis)
    axes.push_back(axis);
  const Integers steps = call.Has(4) ? call.KnownIntegers(4) : Integers(axes.size(), 1);
  if (begins.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size())
    Fail("its starts, ends, axes and steps differ in length");
  Call::Marked(axes, x.rank());
  Output result = x.Stored();
  for (size_t i = 0; i < axes.size(); ++i)
    result = SliceAlong(result, x.StoredAxis(Call::AxisAmong(axes[i], x.rank())), begins[i],
                        ends[i], steps[i]);
  return {{result, x.order()}};
}

Values Parts(Call& call) {
  const Value& x = call.In(0);
  const int axis = call.Axis(0);
  const int64_t count = std::ssize(call.outputs);
  Dims sizes = Bounded(call.SizesOr(1, "split"));
  if (call.Integer("num_outputs", count) != count || (!sizes.empty() && std::ssize(sizes) != count))
    Fail("it does not have an output for each part");
  if (sizes.empty()) {  // The last may be shorter.
    const Dim each = (x.dim(axis) + (count - 1)) / count;
    sizes.assign(count - 1, each);
    sizes.push_back(x.dim(axis) - each * (count - 1));
  }
  Values parts;
  for (const Output& part : Split(x.Stored(), sizes, x.StoredAxis(axis)))
    parts.emplace_back(part, x.order());
  return parts;
}

// By reading each place of the result from where the mode says.
Output PadByIndex(const Output& x, int axis, const Dim& before, const Dim& after,
                  const std::string& mode) {
  const Dim length = DimOf(x, axis);
  const Output size = NumberOf(length);
  const Output last = size - 1;
  const Output start = NumberOf(before);
  const Output places = Range(length + before + after, kI64) - start;
  if (mode == "edge") return Gather(x, Clip(places, 0, last), axis);
  if (mode == "wrap") return Gather(x, Mod(places, size), axis);
  const Output period = last * 2;
  const Output within = Mod(places, period);
  return Gather(x, Minimum(within, period - within), axis);
}

Values Padded(Call& call) {
  const Value& x = call.In(0);
  const std::string mode = call.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Dims pads = Bounded(call.SizesOr(1, "pads"));
  const Order all = PlainOrder(x.rank());
  const Integers axes = call.Has(3) ? call.KnownIntegers(3) : Integers(all.begin(), all.end());
  if (pads.size() != 2 * axes.size()) Fail("it needs two pads for each of ", axes.size(), " axes");
  Call::Marked(axes, x.rank());
  const double usual = call.Number("value", 0);
  const bool is_zero =
      call.Has(2) ? call.In(2).is_constant() && call.KnownNumber(2) == 0 : usual == 0;
  const Output value = is_zero       ? Output()
                       : call.Has(2) ? Reshape(call.Plain(2), {})
                                     : Constant(usual, x.dtype());
  Output result = x.Stored();
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = x.StoredAxis(Call::AxisAmong(axes[i], x.rank()));
    Dim before = pads[i];
    Dim after = pads[axes.size() + i];
    if (!before.source && before.size < 0)
      result = Slice(result, axis, -std::exchange(before.size, 0));
    if (!after.source && after.size < 0)
      result = Slice(result, axis, 0, std::exchange(after.size, 0));
    if (AreSame(before, 0) && AreSame(after, 0)) continue;
    if (mode == "constant") {
      result = PadWith(result, axis, before, after, value);
    } else if (mode == "reflect" && !before.source && !after.source &&
               (result.shape()[axis] == kAny ||
                result.shape()[axis] > std::max(before.size, after.size))) {
      std::vector<Margin> margins(x.rank());
      margins[axis] = {before.size, after.size};
      result = Pad(result, margins, PadMode::kReflect);
    } else {
      result = PadByIndex(result, axis, before, after, mode);
    }
  }
  return {{result, x.order()}};
}

}  // namespace

Output PadWith(const Output& x, int axis, const Dim& before, const Dim& after,
               const Output& value) {
  if (!value && !before.source && !after.source) {
    std::vector<Margin> margins(x.rank());
    margins[axis] = {before.size, after.size};
    return Pad(x, margins);
  }
  const auto margin = [&](const Dim& size) {
    Dims dims = DimsOf(x);
    dims[axis] = size;
    return BroadcastTo(value ? value : Constant(0, x.dtype()), dims);
  };
  return Concat({margin(before), x, margin(after)}, axis);
}

Operators SlicingOperators() {
  return {{.name = "Slice", .import = Sliced, .moves = 1, .since = 1},
          {.name = "Split", .import = Parts, .moves = 1, .since = 2},
          {.name = "Pad", .import = Padded, .since = 2}};
}

}  // namespace belfry::internal::importing
