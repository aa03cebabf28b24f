#include "belfry/ops/axis_map.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/slice_gradients.h"

namespace belfry::internal {
namespace {

using Kind = AxisMap::Kind;
using LengthInputs = std::span<const TensorType>;

// Keeps the products of two lengths within 63 bits.
constexpr int64_t kMaxResized = int64_t{1} << 30;

struct KindInfo {
  std::string_view name;
  size_t parameters;
};

// In the order of Kind.
constexpr KindInfo kKinds[] = {{"slice", 3},    {"equal_part", 2}, {"part", 1},
                               {"zero_pad", 2}, {"reflect", 2},    {"symmetric", 2},
                               {"average", 4},  {"nearest", 0},    {"bilinear", 0}};

absl::Status MeasureSlice(AxisMap& map, int64_t begin, int64_t end, int64_t step) {
  if (step < 1) return Invalid("a slice's step must be positive, not ", step);
  map.step = std::min(step, kMaxElements);
  const bool from_one_end = (begin < 0) == (end < 0 || end == kToTheEnd);
  if (map.input == kAny && !from_one_end) return absl::OkStatus();
  const int64_t length = map.input == kAny ? kMaxElements : map.input;
  map.start = begin < 0 ? begin + length : begin;
  const int64_t stop = end == kToTheEnd ? length : end < 0 ? end + length : end;
  if (map.start < 0 || map.start > stop || stop > length) {
    return Invalid("the slice ", begin, ":", end == kToTheEnd ? "" : absl::StrCat(end),
                   " does not lie within axis ", map.axis, ", whose size is ",
                   map.input == kAny ? "?" : absl::StrCat(map.input));
  }
  map.output = (stop - map.start + map.step - 1) / map.step;
  return absl::OkStatus();
}

absl::Status MeasureEqualPart(AxisMap& map, int64_t index, int64_t count) {
  if (index < 0 || index >= count) return Invalid("there is no part ", index, " among ", count);
  if (map.input == kAny) return absl::OkStatus();
  if (map.input % count != 0) {
    return Invalid("axis ", map.axis, " of size ", map.input, " does not split into ", count,
                   " equal parts");
  }
  map.output = map.input / count;
  map.start = index * map.output;
  return absl::OkStatus();
}

absl::Status MeasurePart(AxisMap& map, int64_t index, LengthInputs parts) {
  if (index < 0 || index >= std::ssize(parts)) {
    return Invalid("there is no part ", index, " among ", parts.size());
  }
  map.output = parts[index].shape[map.axis];
  int64_t total = 0;
  for (int64_t part = 0; part < std::ssize(parts); ++part) {
    const int64_t length = parts[part].shape[map.axis];
    if (length == kAny) return absl::OkStatus();
    if (part == index) map.start = total;
    total += length;
    if (total > kMaxElements) return Invalid("the parts add up to more than 2^40");
  }
  if (DimsAgree(total, map.input)) return absl::OkStatus();
  return Invalid("the parts add up to ", total, ", but axis ", map.axis, " has the size ",
                 map.input);
}

absl::Status MeasurePadding(AxisMap& map, int64_t before, int64_t after) {
  const auto [least, most] = std::minmax(before, after);
  if (least < 0 || most > kMaxElements) {
    return Invalid("padding must be from 0 to 2^40, not ", before, " and ", after);
  }
  if (map.input == kAny) return absl::OkStatus();
  const int64_t mirrored = map.kind == Kind::kReflect ? map.input - 1 : map.input;
  if (map.kind != Kind::kZeroPad && most > std::max<int64_t>(mirrored, 0)) {
    return Invalid("axis ", map.axis, " of size ", map.input, " is too short to mirror ", most,
                   " elements");
  }
  map.start = -before;
  map.output = before + map.input + after;
  return absl::OkStatus();
}

absl::Status MeasureAverage(AxisMap& map, int64_t size, int64_t stride, int64_t before,
                            int64_t after) {
  const Padding padding =
      before == -1 && after == -1 ? kSame : Padding{false, before, after, before, after};
  BELFRY_ASSIGN_OR_RETURN(const ConvAxis slide,
                          SlidePool({stride, padding}, map.axis, map.input, size));
  map.output = slide.output;
  map.start = -slide.pad;
  map.step = stride;
  map.window = size;
  return absl::OkStatus();
}

absl::Status MeasureResize(AxisMap& map, int64_t output) {
  if (map.input == 0 || output == 0 || std::max(map.input, output) > kMaxResized) {
    return Invalid("it resizes between sizes from 1 to 2^30, not from ", Shape{map.input}, " to ",
                   Shape{output});
  }
  map.output = output;
  return absl::OkStatus();
}

absl::Status Measure(AxisMap& map, const Integers& p, LengthInputs length_inputs) {
  const bool resizes = map.kind == Kind::kNearest || map.kind == Kind::kBilinear;
  const auto lacks_axis = [&](const TensorType& length_input) {
    return length_input.shape.rank() <= map.axis;
  };
  if (std::ranges::any_of(length_inputs, lacks_axis) ||
      (map.kind != Kind::kPart && length_inputs.size() != (resizes ? 1 : 0))) {
    return Invalid("its shape inputs do not fit its map");
  }
  switch (map.kind) {
    case Kind::kSlice:
      return MeasureSlice(map, p[0], p[1], p[2]);
    case Kind::kEqualPart:
      return MeasureEqualPart(map, p[0], p[1]);
    case Kind::kPart:
      return MeasurePart(map, p[0], length_inputs);
    case Kind::kZeroPad:
    case Kind::kReflect:
    case Kind::kSymmetric:
      return MeasurePadding(map, p[0], p[1]);
    case Kind::kAverage:
      return MeasureAverage(map, p[0], p[1], p[2], p[3]);
    case Kind::kNearest:
    case Kind::kBilinear:
      break;
  }
  return MeasureResize(map, length_inputs[0].shape[map.axis]);
}

template <bool kTransposed>
absl::StatusOr<TensorType> Infer(const ShapeContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const AxisMap map, AxisMapOf(c, kTransposed));
  const bool adds = kTransposed || map.kind == Kind::kAverage || map.kind == Kind::kBilinear;
  if (adds && !IsFloat(c.dtype(0)))
    return Invalid("it takes floats, not ", c.dtype(0), "; use Cast");
  const Shape& source = c.shape(kTransposed ? 1 : 0);
  Shape mapped = source;
  mapped[map.axis] = map.output;
  if (kTransposed && !c.shape(0).IsCompatibleWith(mapped)) {
    return Invalid("the map gives ", mapped, ", not ", c.shape(0));
  }
  return TensorType{c.dtype(0), kTransposed ? source : mapped};
}

Output Differentiate(bool transposed, const GradientContext& c);

template <bool kTransposed>
OpDef MapOp(std::string_view name) {
  return {
      .name = std::string(name),
      .shape_inputs = true,
      .attrs = {{"axis", AttrKind::kInteger},
                {"map", AttrKind::kText},
                {"parameters", AttrKind::kIntegers}},
      .infer = Infer<kTransposed>,
      .gradient = std::bind_front(Differentiate, kTransposed),
      .merge_terms = kTransposed ? MergeSliceGradients : nullptr,
  };
}

const OpDef kMapAxis = MapOp<false>("MapAxis");
const OpDef kMapAxisGrad = MapOp<true>("MapAxisGrad");

Output Differentiate(bool transposed, const GradientContext& c) {
  std::vector<Output> inputs = {c.gradient};
  inputs.insert(inputs.end(), c.inputs.begin() + (transposed ? 2 : 0), c.inputs.end());
  return AddOp(transposed ? kMapAxis : kMapAxisGrad, inputs, c.attrs);
}

}  // namespace

AroundAxis::AroundAxis(const Shape& shape, int axis) : length(shape[axis]) {
  for (int i = 0; i < axis; ++i) outer *= shape[i];
  for (int i = axis + 1; i < shape.rank(); ++i) inner *= shape[i];
}

absl::StatusOr<int> AxisAttr(const Attrs& attrs, const Shape& shape) {
  const int64_t axis = attrs.integer("axis");
  if (axis < 0 || axis >= shape.rank()) return Invalid("the shape ", shape, " has no axis ", axis);
  return static_cast<int>(axis);
}

AxisMap::Taps AxisMap::TapsOf(int64_t position) const {
  if (kind == Kind::kNearest) return {.first = (2 * position + 1) * input / (2 * output)};
  if (kind == Kind::kBilinear) {
    const int64_t unit = 2 * output;  // Of the pixel's centre.
    const int64_t centre =
        std::clamp<int64_t>((2 * position + 1) * input - output, 0, (input - 1) * unit);
    const double fraction = static_cast<double>(centre % unit) / static_cast<double>(unit);
    return {centre / unit, fraction == 0 ? 1 : 2, 1 - fraction, fraction};
  }
  const int64_t at = start + position * step;
  if (kind == Kind::kAverage) {
    const int64_t first = std::max<int64_t>(at, 0);
    const int64_t count = std::min(at + window, input) - first;
    const double weight = 1 / static_cast<double>(count);
    return {first, count, weight, weight};
  }
  if (0 <= at && at < input) {
    return {.first = at, .run = step == 1 ? std::min(input - at, output - position) : 1};
  }
  if (kind == Kind::kZeroPad) return {.count = 0, .run = at < 0 ? -at : output - position};
  const int64_t edge = kind == Kind::kSymmetric ? 1 : 0;
  return {.first = at < 0 ? -at - edge : 2 * (input - 1) - at + edge};
}

Output MapAxis(const Output& x, int axis, AxisMap::Kind kind, Integers parameters,
               std::vector<Output> length_inputs) {
  length_inputs.insert(length_inputs.begin(), x);
  return AddOp(kMapAxis, length_inputs,
               {{"axis", int64_t{axis}},
                {"map", std::string(kKinds[static_cast<int>(kind)].name)},
                {"parameters", std::move(parameters)}});
}

Output SliceGradient(const Output& gradient, const Output& x, int axis, int64_t begin,
                     int64_t end) {
  return AddOp(
      kMapAxisGrad, {gradient, x},
      {{"axis", int64_t{axis}}, {"map", "slice"}, {"parameters", Integers{begin, end, 1}}});
}

Output LengthInput(int axis, const Dim& length) {
  Dims dims(axis, 1);
  dims.push_back(length);
  return Fill(dims, 0);
}

absl::StatusOr<AxisMap> AxisMapOf(const ShapeContext& context, bool transposed) {
  const std::span<const TensorType> inputs = context.inputs.subspan(transposed ? 1 : 0);
  if (inputs.empty()) return Invalid("it lacks the shape of its result");
  const std::string& name = context.attrs.text("map");
  const Integers& parameters = context.attrs.integers("parameters");
  const KindInfo* const info = std::ranges::find(kKinds, name, &KindInfo::name);
  if (info == std::end(kKinds) || parameters.size() != info->parameters) {
    return Invalid("there is no map ", Quoted(name), " with ", parameters.size(), " parameters");
  }
  BELFRY_ASSIGN_OR_RETURN(const int axis, AxisAttr(context.attrs, inputs[0].shape));
  AxisMap map{static_cast<Kind>(info - kKinds), axis, inputs[0].shape[axis]};
  BELFRY_RETURN_IF_ERROR(Measure(map, parameters, inputs.subspan(1)));
  return map;
}

std::vector<const OpDef*> AxisMapOps() { return {&kMapAxis, &kMapAxisGrad}; }

}  // namespace belfry::internal
