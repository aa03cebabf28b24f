#include "belfry/ops/scatter_ops.h"

#include "belfry/graph/build_state.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::MoveAxis;

// With that axis last.
Output IndexRows(const Output& x, const Output& indices, int axis) {
  Shape wanted = x.shape();
  wanted[internal::CheckedAxis(x, axis)] = kAny;
  if (!indices.shape().IsCompatibleWith(wanted)) {
    internal::Fail("the indices along axis ", axis, " of ", x.shape(), " must be ", wanted,
                   ", not ", indices.shape());
  }
  return MoveAxis(indices, axis, -1);
}

Output Along(const Input& x, const Output& indices, const Output& values, int axis, bool adds) {
  const CallSite site(x);
  const Output places = IndexRows(x, indices, axis);
  const Output rows = MoveAxis(BroadcastTo(values, DimsOf(indices)), axis, -1);
  return MoveAxis(internal::ScatterInto(MoveAxis(x, axis, -1), places, rows, x.rank() - 1, adds),
                  -1, axis);
}

// With the addressed axes as one.
struct Flattened {
  Flattened(const Output& x, const Output& coordinates) {
    const int64_t count = coordinates.rank() > 0 ? coordinates.shape()[-1] : 0;
    if (count < 1 || count > x.rank()) {
      internal::Fail("the coordinates in ", x.shape(), " must be rows of 1 to ", x.rank(),
                     " numbers, not ", coordinates.shape());
    }
    const Dims all = DimsOf(x);
    const Dims rest(all.begin() + count, all.end());
    value_dims = DimsOf(coordinates);
    value_dims.pop_back();
    for (int axis = 0; axis < count; ++axis) {
      const Output own =
          internal::CheckedIndices(Reshape(Slice(coordinates, -1, axis, axis + 1), {-1}), all[axis],
                                   kI64, absl::StrCat("coordinate on axis ", axis, ","));
      places = places ? places * ElementCount({all[axis]}, kI64) + own : own;
    }
    value_dims.insert(value_dims.end(), rest.begin(), rest.end());
    table =
        Reshape(x, {internal::ProductOf(all, 0, count), internal::ProductOf(rest, 0, rest.size())});
  }

  Output table;
  Output places;
  Dims value_dims;
};

Output At(const Input& x, const Output& coordinates, const Output& values, bool adds) {
  const CallSite site(x);
  const Flattened flat(x, coordinates);
  const Output rows =
      Reshape(BroadcastTo(values, flat.value_dims), {DimOf(flat.places, 0), DimOf(flat.table, 1)});
  const Output table = internal::ScatterInto(flat.table, flat.places, rows, 0, adds);
  return Reshape(table, DimsOf(x));
}

}  // namespace

Output GatherAlong(Input x, Input indices, int axis) {
  const CallSite site(x);
  const Output places = IndexRows(x, indices, axis);
  return MoveAxis(internal::GatherInRows(MoveAxis(x, axis, -1), places, "index"), -1, axis);
}

Output ScatterAlong(Input x, Input indices, Input values, int axis) {
  return Along(x, indices, values, axis, /*adds=*/false);
}

Output ScatterAddAlong(Input x, Input indices, Input values, int axis) {
  return Along(x, indices, values, axis, /*adds=*/true);
}

Output GatherAt(Input x, Input coordinates) {
  const CallSite site(x);
  const Flattened flat(x, coordinates);
  return Reshape(Gather(flat.table, flat.places), flat.value_dims);
}

Output ScatterAt(Input x, Input coordinates, Input values) {
  return At(x, coordinates, values, /*adds=*/false);
}

Output ScatterAddAt(Input x, Input coordinates, Input values) {
  return At(x, coordinates, values, /*adds=*/true);
}

}  // namespace belfry
