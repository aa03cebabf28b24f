// The operators that take or give positions.
#include <algorithm>

#include "belfry/onnx/operators.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/scatter_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

Values Gathered(Call& call) {
  const int axis = call.Axis(0);
  return {Gather(call.Plain(0), FromTheFront(call.In(1), call.In(0).dim(axis)), axis)};
}

Values GatheredElements(Call& call) {
  const int axis = call.Axis(0);
  Output x = call.Plain(0);
  const Value& indices = call.In(1, x.rank(), x.rank());
  for (int other = 0; other < x.rank(); ++other) {
    const int64_t size = indices.shape()[other];
    if (other != axis && size != kAny && size != x.shape()[other]) x = Slice(x, other, 0, size);
  }
  return {GatherAlong(x, FromTheFront(indices, call.In(0).dim(axis)), axis)};
}

// 0, 1 and so on along one axis. The others have the size 1.
Output PositionsAlong(int axis, const Dim& size, int rank, DType dtype) {
  Dims along(rank, 1);
  along[axis] = size;
  return Reshape(Range(size, dtype), along);
}

// Rows that name a place on the leading axes of `x`, the shared ones too.
Output CoordinatesIn(const Value& x, const Value& given, int64_t shared) {
  const int64_t count = Fixed(given.dim(given.rank() - 1), "how many coordinates name a place");
  if (shared < 0 || shared >= given.rank() || shared + count > x.rank())
    Fail("the indices ", given.shape(), " name no places in ", x.shape());
  Dims column = given.dims();
  column.back() = 1;
  std::vector<Output> columns;
  for (int axis = 0; axis < shared; ++axis) {
    columns.push_back(
        BroadcastTo(PositionsAlong(axis, column[axis], given.rank(), given.dtype()), column));
  }
  const Output all = given.Plain();
  for (int i = 0; i < count; ++i)
    columns.push_back(FromTheFront(Slice(all, -1, i, i + 1), x.dim(static_cast<int>(shared) + i)));
  return Concat(columns, -1);
}

Values GatheredAt(Call& call) {
  const Output coordinates =
      CoordinatesIn(call.In(0), call.In(1, 1), call.Integer("batch_dims", 0));
  return {GatherAt(call.Plain(0), coordinates)};
}

// Of the third input into the first.
Values Scattered(Call& call, const Output& coordinates) {
  const Output table = call.Plain(0);
  const bool adds = call.Choice("reduction", {"none", "add"}) == "add";
  return {(adds ? ScatterAddAt : ScatterAt)(table, coordinates, call.Plain(2))};
}

Values ScatteredAt(Call& call) {
  return Scattered(call, CoordinatesIn(call.In(0), call.In(1, 1), 0));
}

// The indices may cover only the start of the other axes, so each is given all its coordinates.
Values ScatteredElements(Call& call) {
  const int axis = call.Axis(0);
  const Value& x = call.In(0);
  const Value& indices = call.In(1, x.rank(), x.rank());
  std::vector<Output> columns;
  for (int other = 0; other < x.rank(); ++other) {
    columns.push_back(other == axis ? FromTheFront(indices, x.dim(axis))
                                    : BroadcastTo(PositionsAlong(other, indices.dim(other),
                                                                 x.rank(), indices.dtype()),
                                                  indices.dims()));
  }
  return Scattered(call, Stack(columns, -1));
}

// 1 where the position along a new axis is the index, as f64.
Output Marks(const Output& indices, const Dim& depth, int axis) {
  const Output places = PositionsAlong(axis, depth, indices.rank() + 1, kF64);
  return Equal(Cast(ExpandDims(indices, axis), kF64), places);
}

Values OneHotOf(Call& call) {
  const Dim depth = call.Sizes(1).at(0);
  const Output indices = FromTheFront(Cast(call.Plain(0), kI64), depth);
  const Output marks =
      Marks(indices, depth, Call::AxisAmong(call.Integer("axis", -1), indices.rank() + 1));
  const std::vector<Output> values = Unstack(call.In(2, 1, 1).Plain());
  if (values.size() != 2) Fail("it needs two values");
  return {Select(Cast(marks, values[0].dtype()), values[1], values[0])};
}

// Reverses the order of any dtype, without overflow.
Output Mirrored(const Output& x) { return IsFloat(x.dtype()) ? -x : -1 - Cast(x, kI64); }

Values Top(Call& call) {
  const int axis = call.Axis(-1);
  call.Ignore("sorted");
  const Dim k = call.Has(1) ? call.Sizes(1).at(0) : call.Integer("k");
  const Output rows = MoveAxis(call.Plain(0), axis, -1);
  const Output keys = call.Flag("largest", true) ? rows : Mirrored(rows);
  Output indices = k.source || k.size == 0 ? ArgSort(keys, -1, SortOrder::kDescending)
                                           : TopK(keys, k.size).indices;
  if (k.source || k.size == 0) indices = Gather(indices, Range(k), -1);
  return {MoveAxis(GatherAlong(rows, indices, -1), -1, axis),
          MoveAxis(Cast(indices, kI64), -1, axis)};
}

Operator Position(std::string_view name, bool of_largest) {
  return {name, [of_largest](Call& call) -> Values {
            const int axis = call.Axis(0);
            const bool from_end = call.Flag("select_last_index");
            const Output keys = of_largest ? call.Plain(0) : Mirrored(call.Plain(0));
            Output found = Cast(ArgMax(from_end ? Flip(keys, axis) : keys, axis), kI64);
            if (from_end) found = ElementCount({DimOf(keys, axis)}, kI64) - 1 - found;
            return {call.Flag("keepdims", true) ? ExpandDims(found, axis) : found};
          }};
}

Values Hardest(Call& call) {
  const int axis = call.Axis(-1);
  const Value& x = call.In(0);
  return {Cast(Marks(ArgMax(x.Plain(), axis), x.dim(axis), axis), x.dtype())};
}

}  // namespace

Output FromTheFront(const Value& indices, const Dim& length) {
  const Output given = indices.Plain();
  if (indices.is_constant()) {
    const Tensor known = indices.Known()->Cast(kI64);
    if (std::ranges::none_of(known.values<int64_t>(), [](int64_t index) { return index < 0; }))
      return given;
  }
  const Output is_negative = Less(given, 0);
  return given + is_negative * ElementCount({length}, given.dtype());
}

Operators IndexOperators() {
  return {
      {.name = "Gather", .import = Gathered, .moves = 1, .since = 1},
      {"GatherElements", GatheredElements},
      {"GatherND", GatheredAt},
      {"ScatterND", ScatteredAt},
      {"ScatterElements", ScatteredElements},
      {"Scatter", ScatteredElements},
      {.name = "OneHot", .import = OneHotOf, .since = 11},
      {"TopK", Top},
      Position("ArgMax", true),
      Position("ArgMin", false),
      {.name = "Hardmax", .import = Hardest, .since = 13},
  };
}

}  // namespace belfry::internal::importing
