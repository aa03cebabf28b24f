// Constants, shapes, and the operators that give a tensor's elements another shape or order.
#include <algorithm>
#include <cmath>

#include "belfry/onnx/operators.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

Values Literal(Call& call) {
  if (call.attributes.size() != 1) Fail("it must have one attribute");
  return {Value::Constant(call.TensorOf(call.attributes.begin()->first))};
}

Values Filled(Call& call) {
  const Tensor value = call.Has("value") ? call.TensorOf("value") : Tensor::Scalar(0);
  if (value.num_elements() != 1) Fail("its value must be one number, not ", value.type());
  return {BroadcastTo(Constant(value.Reshaped({})), call.Sizes(0))};
}

Values ShapeOf(Call& call) {
  const Dims dims = call.In(0).dims();
  const int64_t rank = std::ssize(dims);
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(call.Integer("start", 0));
  const int64_t end = std::max(bound(call.Integer("end", rank)), start);
  return {Value::OfSizes({kI64, {end - start}}, {dims.begin() + start, dims.begin() + end})};
}

Values CountOf(Call& call) {
  const Dims dims = call.In(0).dims();
  return {Value::OfSizes({kI64, {}}, {ProductOf(dims, 0, dims.size())})};
}

// What -1 stands for, if the other free sizes cancel. Later layers may need to know it.
std::optional<Dim> Remaining(Dims from, const Dims& to, size_t wildcard) {
  double known = 1;
  for (size_t i = 0; i < to.size(); ++i) {
    if (i == wildcard) continue;
    if (!to[i].source) {
      known *= static_cast<double>(to[i].size);
      continue;
    }
    const auto same =
        std::ranges::find_if(from, [&](const Dim& dim) { return AreSame(dim, to[i]); });
    if (same == from.end()) return std::nullopt;
    from.erase(same);
  }
  if (!(known >= 1 && known <= INT32_MAX) ||
      std::ranges::count_if(from, [](const Dim& dim) { return static_cast<bool>(dim.source); }) > 1)
    return std::nullopt;
  const Dim total = ProductOf(from, 0, from.size());
  const auto divisor = static_cast<int64_t>(known);
  if (total.size % divisor != 0 || total.factor % divisor != 0) return std::nullopt;
  return total / divisor;
}

Values Reshaped(Call& call) {
  const Value& x = call.In(0);
  Dims dims = call.Sizes(1);
  const bool copies_zeros = !call.Flag("allowzero");
  for (int axis = 0; copies_zeros && axis < std::ssize(dims); ++axis) {
    if (AreSame(dims[axis], 0)) dims[axis] = x.dim(Call::AxisAmong(axis, x.rank()));
  }
  if (call.frees_batch && !dims.empty() && AreSame(dims[0], 1) && x.rank() > 0 && x.dim(0).source)
    dims[0] = x.dim(0);
  const auto wildcard = std::ranges::find_if(dims, [](const Dim& dim) { return AreSame(dim, -1); });
  if (wildcard != dims.end())
    *wildcard = Remaining(x.dims(), dims, wildcard - dims.begin()).value_or(-1);
  return {Reshape(x.Plain(), dims)};
}

Values Flattened(Call& call) {
  const Dims dims = call.In(0).dims();
  const int64_t given = call.Integer("axis", 1);
  const int axis = given == std::ssize(dims) ? call.In(0).rank() : call.Axis(1);
  return {Reshape(call.Plain(0), {ProductOf(dims, 0, axis), ProductOf(dims, axis, dims.size())})};
}

Values Squeezed(Call& call) {
  const Value& x = call.In(0);
  const bool is_told = call.Has(1) || call.Has("axes");
  std::vector<bool> is_dropped = Call::Marked(call.IntegersOr(1, "axes"), x.rank());
  for (int axis = 0; !is_told && axis < x.rank(); ++axis)
    is_dropped[axis] = Fixed(x.dim(axis), "which sizes are 1") == 1;
  return {x.Squeezed(is_dropped)};
}

Values Unsqueezed(Call& call) {
  const Integers axes = call.IntegersOr(1, "axes");
  Dims dims = call.In(0).dims();
  const std::vector<bool> is_new = Call::Marked(axes, static_cast<int>(dims.size() + axes.size()));
  for (int axis = 0; axis < std::ssize(is_new); ++axis) {
    if (is_new[axis]) dims.insert(dims.begin() + axis, 1);
  }
  return {Reshape(call.Plain(0), dims)};
}

Values Transposed(Call& call) {
  const Value& x = call.In(0);
  Order order;
  for (const int64_t axis : call.List("perm")) order.push_back(Call::AxisAmong(axis, x.rank()));
  for (int axis = x.rank() - 1; !call.Has("perm") && axis >= 0; --axis) order.push_back(axis);
  if (!std::ranges::is_permutation(order, PlainOrder(x.rank())))
    Fail("its perm must name each axis of ", x.shape(), " once");
  return {x.Transposed(order)};
}

// Either side may have the 1, so it is the broadcast of an op.
Values Expanded(Call& call) {
  const Value& x = call.In(0);
  const Aligned aligned({x, Fill(call.Sizes(1), 1, x.dtype())});
  return {{aligned.in[0] * aligned.in[1], aligned.order}};
}

Values Tiled(Call& call) {
  Output x = call.Plain(0);
  const Dims times = Bounded(call.Sizes(1));
  if (std::ssize(times) != x.rank()) Fail("it needs a count for each axis of ", x.shape());
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (AreSame(times[axis], 1)) continue;
    Dims dims = Bounded(DimsOf(x));
    Dims apart = dims;
    apart.insert(apart.begin() + axis, times[axis]);
    dims[axis] = dims[axis] * times[axis];
    x = Reshape(BroadcastTo(ExpandDims(x, axis), apart), dims);
  }
  return {x};
}

Values Joined(Call& call) {
  const int axis = call.Axis(std::nullopt);
  Values parts;
  for (size_t i = 0; i < call.inputs.size(); ++i)
    parts.push_back(call.In(i, call.In(0).rank(), call.In(0).rank()));
  const auto batched = std::ranges::find_if(
      parts, [](const Value& part) { return static_cast<bool>(part.dim(0).source); });
  for (Value& part : parts) {
    if (!call.frees_batch || axis == 0 || batched == parts.end() || !AreSame(part.dim(0), 1))
      continue;
    Dims dims = part.dims();
    dims[0] = batched->dim(0);
    part = BroadcastTo(part.Plain(), dims);
  }
  const Aligned aligned(parts);
  return {{Concat(aligned.in,
                  static_cast<int>(std::ranges::find(aligned.order, axis) - aligned.order.begin())),
           aligned.order}};
}

Values Counted(Call& call) {
  call.Ignore("stash_type");  // For floats of 16 bits.
  const DType dtype = call.In(0).dtype();
  const double step = call.KnownNumber(2);
  if (call.In(0).is_known() && call.In(1).is_known()) {
    if (dtype == kI64) Bounded(call.Sizes(0));  // It counts in doubles.
    return {Range(call.KnownNumber(0), call.KnownNumber(1), step, dtype)};
  }
  const Dims bounds = Bounded({call.Sizes(0).at(0), call.Sizes(1).at(0), call.Sizes(2).at(0)});
  const int64_t stride = std::abs(bounds[2].size);
  const Dim span = step > 0 ? bounds[1] - bounds[0] : bounds[0] - bounds[1];
  if (static_cast<double>(stride) != std::abs(step))
    Fail("a range of a free size must have a whole step");
  return {Range((span + (stride - 1)) / stride, dtype) * step + Reshape(call.Plain(0), {})};
}

// Column less row.
Output Diagonals(const Value& x) {
  const Output rows = ExpandDims(Range(x.dim(x.rank() - 2), kF64), 1);
  return Range(x.dim(x.rank() - 1), kF64) - rows;
}

Values Triangle(Call& call) {
  const Output diagonals = Diagonals(call.In(0, 2));
  const Output k = call.Has(1) ? Cast(Reshape(call.Plain(1), {}), kF64) : Constant(0, kF64);
  const Output kept =
      call.Flag("upper", true) ? GreaterEqual(diagonals, k) : LessEqual(diagonals, k);
  return {Select(Cast(kept, call.In(0).dtype()), call.Plain(0), 0)};
}

Values Eye(Call& call) {
  return {Cast(Equal(Diagonals(call.In(0, 2, 2)), call.Integer("k", 0)),
               call.DTypeOf("dtype", call.In(0).dtype()))};
}

Operator Blocks(std::string_view name, Output (*by_block)(Input, int64_t),
                Output (*by_channel)(Input, int64_t)) {
  return {.name = name,
          .import = [=](Call& call) -> Values {
            const auto move = call.Choice("mode", {"DCR", "CRD"}) == "DCR" ? by_block : by_channel;
            const int64_t block = call.Integer("blocksize");
            if (block > 1024) Fail("its blocksize is past the limit of 1024");
            return {{move(call.In(0, 4, 4).As(ChannelsLast(4)), block), ChannelsLast(4)}};
          },
          .since = 1};
}

}  // namespace

Output WithSize(const Output& x, int axis, int64_t size) {
  if (x.shape()[axis] != kAny || size == kAny) return x;
  Dims dims = DimsOf(x);
  dims[CheckedAxis(x, axis)] = size;
  return Reshape(x, dims);
}

Operators ShapeOperators() {
  return {
      {.name = "Constant", .import = Literal, .folded_inputs = 0, .since = 1},
      {.name = "Identity",
       .import = [](Call& call) { return Values{call.In(0).Renamed(call.outputs[0])}; },
       .folded_inputs = 0,
       .since = 1},
      {.name = "Shape", .import = ShapeOf, .folded_inputs = 0, .since = 1},
      {.name = "Size", .import = CountOf, .folded_inputs = 0, .since = 1},
      {.name = "Transpose", .import = Transposed, .moves = 1, .since = 1},
      {.name = "Flatten", .import = Flattened, .moves = 1, .since = 1},
      {.name = "Squeeze", .import = Squeezed, .moves = 1, .since = 1},
      {.name = "Unsqueeze", .import = Unsqueezed, .moves = 1, .since = 1},
      {.name = "Reshape", .import = Reshaped, .moves = 1, .since = 5},
      {.name = "Concat", .import = Joined, .moves = Operator::kAll, .since = 4},
      {"Expand", Expanded, 1},
      {"Tile", Tiled, 1},
      {"ConstantOfShape", Filled},
      {"Range", Counted},
      {"Trilu", Triangle},
      {"EyeLike", Eye},
      Blocks("DepthToSpace", DepthToSpace, PixelShuffle),
      Blocks("SpaceToDepth", SpaceToDepth, PixelUnshuffle),
  };
}

}  // namespace belfry::internal::importing
