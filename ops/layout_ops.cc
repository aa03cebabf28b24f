#include "belfry/ops/layout_ops.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::CheckedAxis;
using internal::Fail;
using internal::MapAxis;
using Kind = internal::AxisMap::Kind;

constexpr int64_t kMaxBlock = 1024;

absl::StatusOr<TensorType> InferConcat(const ShapeContext& c) {
  TensorType result = c.inputs[0];
  BELFRY_ASSIGN_OR_RETURN(const int axis, internal::AxisAttr(c.attrs, result.shape));
  for (const TensorType& part : c.inputs.subspan(1)) {
    bool fits = part.dtype == result.dtype && part.shape.rank() == result.shape.rank();
    for (int i = 0; fits && i < part.shape.rank(); ++i) {
      int64_t& size = result.shape[i];
      if (i == axis) {
        size = size == kAny || part.shape[i] == kAny ? kAny : size + part.shape[i];
      } else {
        fits = DimsAgree(size, part.shape[i]);
        size = std::max(size, part.shape[i]);
      }
    }
    if (!fits) {
      return Invalid(part, " cannot be joined to ", c.inputs[0], " and the rest along axis ", axis);
    }
    BELFRY_RETURN_IF_ERROR(result.shape.Check());
  }
  return result;
}

// Cuts `x` into parts as long as `length_inputs`. A part that only a feed can place needs those of
// all its siblings, so many such parts are cut from groups, which keeps the graph linear in size.
std::vector<Output> SplitLike(const Output& x, int axis, std::span<const Output> length_inputs) {
  constexpr int64_t kMaxSiblings = 16;
  std::vector<int64_t> bounds = {0};
  for (const Output& length_input : length_inputs) {
    if (length_input.shape()[axis] != kAny)
      bounds.push_back(bounds.back() + length_input.shape()[axis]);
  }
  const int64_t count = std::ssize(length_inputs);
  std::vector<Output> parts;
  if (std::ssize(bounds) > count && bounds.back() == x.shape()[axis]) {
    for (int64_t i = 0; i < count; ++i) parts.push_back(Slice(x, axis, bounds[i], bounds[i + 1]));
    return parts;
  }
  if (count <= kMaxSiblings) {
    for (int64_t i = 0; i < count; ++i) {
      parts.push_back(
          MapAxis(x, axis, Kind::kPart, {i}, {length_inputs.begin(), length_inputs.end()}));
    }
    return parts;
  }
  const int64_t each = (count + kMaxSiblings - 1) / kMaxSiblings;
  std::vector<std::span<const Output>> groups;
  std::vector<Output> group_lengths;
  for (int64_t first = 0; first < count; first += each) {
    const auto group =
        groups.emplace_back(length_inputs.subspan(first, std::min(each, count - first)));
    group_lengths.push_back(Concat({group.begin(), group.end()}, axis));
  }
  const std::vector<Output> pieces = SplitLike(x, axis, group_lengths);
  for (size_t i = 0; i < groups.size(); ++i) {
    std::ranges::copy(SplitLike(pieces[i], axis, groups[i]), std::back_inserter(parts));
  }
  return parts;
}

const OpDef kConcat{
    .name = "Concat",
    .inputs = OpDef::kVariadic,
    .attrs = {{"axis", AttrKind::kInteger}},
    .infer = InferConcat,
    .gradients =
        [](const GradientContext& c) {
          return SplitLike(c.gradient, static_cast<int>(c.attrs.integer("axis")), c.inputs);
        },
};

absl::StatusOr<TensorType> InferTranspose(const ShapeContext& c) {
  const Integers& order = c.attrs.integers("order");
  bool complete = std::ssize(order) == c.shape(0).rank();
  for (int64_t axis = 0; complete && axis < std::ssize(order); ++axis) {
    complete = std::ranges::find(order, axis) != order.end();
  }
  if (!complete) {
    return Invalid("the order {", absl::StrJoin(order, ", "), "} must name each axis of ",
                   c.shape(0), " once");
  }
  TensorType result{c.dtype(0), {}};
  for (const int64_t axis : order) result.shape.Append(c.shape(0)[static_cast<int>(axis)]);
  return result;
}

const OpDef kTranspose{
    .name = "Transpose",
    .attrs = {{"order", AttrKind::kIntegers}},
    .infer = InferTranspose,
    .gradient =
        [](const GradientContext& c) {
          const Integers& order = c.attrs.integers("order");
          std::vector<int> inverse(order.size());
          for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
          return Transpose(c.gradient, inverse);
        },
};

template <bool kToSpace>
absl::StatusOr<TensorType> InferBlocks(const ShapeContext& c) {
  const int64_t block = c.attrs.integer("block");
  if (block < 1 || block > kMaxBlock) {
    return Invalid("the block must be from 1 to ", kMaxBlock, ", not ", block);
  }
  TensorType result = c.inputs[0];
  if (result.shape.rank() != 4) {
    return Invalid("the images must be [batch, height, width, channels], not ", c.shape(0));
  }
  for (int axis = 1; axis < 4; ++axis) {
    int64_t& size = result.shape[axis];
    const int64_t factor = axis == 3 ? block * block : block;
    if (size == kAny) continue;
    const bool shrinks = (axis == 3) == kToSpace;
    if (shrinks && size % factor != 0) {
      return Invalid("the ", kToSpace ? "channels" : "height and width", " of ", c.shape(0),
                     " must be divisible by ", factor);
    }
    size = shrinks ? size / factor : size * factor;
  }
  return result;
}

const OpDef kDepthToSpace{
    .name = "DepthToSpace",
    .attrs = {{"block", AttrKind::kInteger}},
    .infer = InferBlocks<true>,
    .gradient =
        [](const GradientContext& c) { return SpaceToDepth(c.gradient, c.attrs.integer("block")); },
};

const OpDef kSpaceToDepth{
    .name = "SpaceToDepth",
    .attrs = {{"block", AttrKind::kInteger}},
    .infer = InferBlocks<false>,
    .gradient =
        [](const GradientContext& c) { return DepthToSpace(c.gradient, c.attrs.integer("block")); },
};

void RequireOneForEachAxis(const Output& x, size_t count, std::string_view what) {
  if (count != static_cast<size_t>(x.rank())) {
    Fail("a tensor ", x.type(), " needs ", x.rank(), " ", what, ", one for each axis, not ", count);
  }
}

}  // namespace

Output Concat(const std::vector<Output>& parts, int axis, Location location) {
  const CallSite site(location);
  if (parts.empty()) Fail("Concat needs at least one part");
  return AddOp(kConcat, parts, {{"axis", int64_t{CheckedAxis(parts[0], axis)}}});
}

std::vector<Output> Split(Input x, int count, int axis) {
  const CallSite site(x);
  axis = CheckedAxis(x, axis);
  if (count < 1) Fail("Split needs at least one part, not ", count);
  std::vector<Output> parts;
  for (int i = 0; i < count; ++i) parts.push_back(MapAxis(x, axis, Kind::kEqualPart, {i, count}));
  return parts;
}

std::vector<Output> Split(Input x, const Dims& sizes, int axis) {
  const CallSite site(x);
  axis = CheckedAxis(x, axis);
  if (sizes.empty()) Fail("Split needs at least one part");
  std::vector<Output> length_inputs;
  for (const Dim& size : sizes) length_inputs.push_back(internal::LengthInput(axis, size));
  return SplitLike(x, axis, length_inputs);
}

Output Slice(Input x, int axis, int64_t begin, int64_t end, int64_t step) {
  const CallSite site(x);
  return MapAxis(x, CheckedAxis(x, axis), Kind::kSlice, {begin, end, step});
}

Layer Slice(int axis, int64_t begin, int64_t end, int64_t step) {
  return [=](Input x) { return Slice(x, axis, begin, end, step); };
}

Output Pad(Input x, const std::vector<Margin>& margins, PadMode mode) {
  const CallSite site(x);
  RequireOneForEachAxis(x, margins.size(), "margins");
  const Kind mirror = mode == PadMode::kReflect ? Kind::kReflect : Kind::kSymmetric;
  Output result = x;
  // The inner axes, whose runs are short, go while the tensor is small.
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const auto [before, after] = margins[axis];
    if (before == 0 && after == 0) continue;
    result =
        MapAxis(result, axis, mode == PadMode::kZero ? Kind::kZeroPad : mirror, {before, after});
  }
  return result;
}

Layer Pad(std::vector<Margin> margins, PadMode mode) {
  return [margins = std::move(margins), mode](Input x) { return Pad(x, margins, mode); };
}

Output Tile(Input x, const std::vector<int64_t>& multiples) {
  const CallSite site(x);
  RequireOneForEachAxis(x, multiples.size(), "multiples");
  Output result = x;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const int64_t times = multiples[axis];
    if (times < 0) Fail("Tile cannot repeat an axis ", times, " times");
    if (times == 1) continue;
    Dims dims = DimsOf(result);
    Dims apart = dims;
    apart.insert(apart.begin() + axis, times);
    const Output repeated = BroadcastTo(ExpandDims(result, axis), apart);  // Checks the product.
    dims[axis] = dims[axis] * times;
    result = Reshape(repeated, dims);
  }
  return result;
}

Layer Tile(std::vector<int64_t> multiples) {
  return [multiples = std::move(multiples)](Input x) { return Tile(x, multiples); };
}

Output Transpose(Input x, const std::vector<int>& order) {
  const CallSite site(x);
  Integers axes;
  for (const int axis : order) axes.push_back(CheckedAxis(x, axis));
  return AddOp(kTranspose, {x}, {{"order", std::move(axes)}});
}

Layer Transpose(std::vector<int> order) {
  return [order = std::move(order)](Input x) { return Transpose(x, order); };
}

Output DepthToSpace(Input x, int64_t block) {
  return AddOp(kDepthToSpace, {x}, {{"block", block}}, x.location());
}

Layer DepthToSpace(int64_t block) {
  return [block](Input x) { return DepthToSpace(x, block); };
}

Output SpaceToDepth(Input x, int64_t block) {
  return AddOp(kSpaceToDepth, {x}, {{"block", block}}, x.location());
}

Layer SpaceToDepth(int64_t block) {
  return [block](Input x) { return SpaceToDepth(x, block); };
}

namespace internal {

Output MoveAxis(const Output& x, int axis, int to) {
  axis = CheckedAxis(x, axis);
  to = CheckedAxis(x, to);
  if (axis == to) return x;
  std::vector<int> order;
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis) order.push_back(i);
  }
  order.insert(order.begin() + to, axis);
  return Transpose(x, order);
}

Permutation PermutationOf(std::string_view op, const ShapeContext& context) {
  const Shape& x = context.shape(0);
  if (op == kTranspose.name) {
    Permutation result{x.rank()};
    std::ranges::copy(x, result.sizes.begin());
    std::ranges::transform(context.attrs.integers("order"), result.order.begin(),
                           [](int64_t axis) { return static_cast<int>(axis); });
    return result;
  }
  const int64_t block = context.attrs.integer("block");
  if (op == kDepthToSpace.name) return {4, {x[0] * x[1], x[2], block, x[3] / block}, {0, 2, 1, 3}};
  return {4, {x[0] * x[1] / block, block, x[2] / block, x[3] * block}, {0, 2, 1, 3}};
}

std::vector<const OpDef*> LayoutOps() {
  return {&kConcat, &kTranspose, &kDepthToSpace, &kSpaceToDepth};
}

}  // namespace internal
}  // namespace belfry
