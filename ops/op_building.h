// What Belfry's own ops and layers are built with, beside the public ops.
#ifndef BELFRY_OPS_OP_BUILDING_H_
#define BELFRY_OPS_OP_BUILDING_H_

#include <functional>
#include <initializer_list>
#include <string_view>

#include "belfry/ops/dims.h"
#include "belfry/ops/elementwise.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/window.h"

namespace belfry::internal {

// `axis` of `x`, counted from the front. Throws if there is none.
int CheckedAxis(const Output& x, int axis);

// Declares that `op` takes Dims: as the attributes "dims", "dim_axes" and "dim_factors", and as
// shape inputs.
OpDef WithDims(OpDef op);
Output AddOpWithDims(const OpDef& op, std::vector<Output> inputs, const Dims& dims,
                     Attrs attrs = {});

// The Dims of a node whose first `data_inputs` inputs are not shape inputs. If `wildcard` is given,
// one size may be -1, and its axis is stored there.
absl::StatusOr<Shape> ResolveDims(const ShapeContext& context, int data_inputs,
                                  int* wildcard = nullptr);

// A tensor [size, 0], by which a composite is given a size.
Output SizeCarrier(const Dim& size);
absl::StatusOr<int64_t> CarriedSize(const ShapeContext& context, int input);
// Of the sizes from `first` up to `last`.
Dim ProductOf(const Dims& dims, size_t first, size_t last);

absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b);

// `term`, with 0 for its NaNs where `gradient` is 0. Only NaNs are replaced: a gradient that
// happens to be 0 still has a derivative of its own.
Output ZeroWhereUnused(const Output& term, const Output& gradient);

// The definition of a row of elementwise_table.h. `gradient` may ignore broadcasting and masks: its
// result is cleared of the NaNs that masked elements would give, and summed to the input's shape.
OpDef ElementwiseOp(Elementwise op, std::function<Output(const GradientContext&)> gradient);
Output AddElementwise(const OpDef& op, std::initializer_list<Operand> operands);

// Picks along the last axis, with each row's own index or indices. Errors call an index `what`.
Output GatherInRows(const Output& x, const Output& indices, std::string_view what);

// Picks along axis 1, with each sample's own indices.
Output GatherInSamples(const Output& x, const Output& indices, std::string_view what);
// Writes or adds the values along `axis`. All three share the axes before it.
Output ScatterInto(const Output& table, const Output& indices, const Output& values, int axis,
                   bool adds);
// The indices as `dtype`. One outside [0, count) fails the run.
Output CheckedIndices(const Output& indices, const Dim& count, DType dtype, std::string_view what);
// With that axis moved to the place `to`.
Output MoveAxis(const Output& x, int axis, int to);

// (a - b) * c, without keeping the difference.
Output ScaledDifference(const Operand& a, const Operand& b, const Operand& c);

// The sizes of x's axes that are not among `axes`.
Dims UnreducedDims(const Output& x, const Axes& axes);
// Moments(), without correcting the rounding of the mean.
MeanAndVariance UncorrectedMoments(Input x, const Axes& axes, KeepDims keep = KeepDims::kNo);

// Whether a tensor of the shape `from` could be broadcast to `to`.
bool BroadcastsTo(const Shape& from, const Shape& to);

// Zeroes each element with the probability `rate`, and scales up the others.
Output DropElements(const Output& x, double rate);

// Keys's kernel with the parameter `a`.
Output CubicKernel(const Output& distance, double a);

// weight * loss, but 0 where an infinite loss has no weight.
Output WeightedLoss(const Output& loss, const Output& weight);

// Declares that `op` has a Window, as the attributes "stride", "padding" and "dilation".
OpDef WithWindow(OpDef op);
Attrs WindowAttrs(const Window& window);
// For images of one row.
Window AlongRow(const Window& window);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_OP_BUILDING_H_
