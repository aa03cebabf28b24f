#include "belfry/ops/integer_conv.h"

#include <cmath>

#include "belfry/base/status.h"
#include "belfry/ops/composite.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal {
namespace {

ResultTypes InferIntegerConv(const ShapeContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const IntegerConv conv, IntegerConvOf(c.attrs));
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry sizes, IntegerConvGeometryOf(c));
  const TensorType codes = {kU8, {conv.weights.BytesFor(conv.filter.num_elements())}};
  const TensorType row = {c.dtype(0), {sizes.out_channels}};
  if (!IsFloat(row.dtype) || c.inputs[1] != codes || c.inputs[2] != row || c.inputs[3] != row) {
    return Invalid("it takes floats, the codes ", codes, ", and a scale and a shift for each of ",
                   sizes.out_channels, " channels");
  }
  return std::vector<TensorType>{
      {row.dtype, {sizes.batch, sizes.h.output, sizes.w.output, sizes.out_channels}}};
}

Output Unpacked(const Output& codes, const IntegerConv& conv, DType dtype) {
  const WeightCoding& coding = conv.weights;
  std::vector<double> places;
  for (int bit = 0; bit < 8; bit += coding.field()) places.push_back(std::ldexp(1, -bit));
  const Output shifted = Floor(ExpandDims(Cast(codes, dtype), 1) *
                               Constant(Tensor::Of({std::ssize(places)}, places).Cast(dtype)));
  const int count = 1 << coding.bits;
  const Output fields = shifted - Floor(shifted * (1.0 / count)) * count;
  const Output levels =
      Slice(Reshape(fields, {-1}), 0, 0, conv.filter.num_elements()) * (coding.is_odd ? 2 : 1) -
      coding.limit();
  return Reshape(levels, Dims(conv.filter.begin(), conv.filter.end()));
}

Outputs Body(std::span<const Output> in, const Attrs& attrs) {
  const IntegerConv conv = *IntegerConvOf(attrs);
  const Output levels = Clip(Round(in[0] * conv.input.multiplier), conv.input.low, conv.input.high);
  // Rounding takes out what a float convolution's own order of operations may have added.
  const Output sums = Round(Convolve(levels, Unpacked(in[1], conv, levels.dtype()), conv.window));
  return {sums * in[2] + in[3]};
}

const OpDef kIntegerConv = WithWindow(CompositeOp({
    .name = "IntegerConv2D",
    .inputs = 4,
    .attrs = {{"filter", AttrKind::kIntegers},
              {"bits", AttrKind::kInteger},
              {"odd", AttrKind::kInteger},
              {"multiplier", AttrKind::kNumber},
              {"low", AttrKind::kInteger},
              {"high", AttrKind::kInteger}},
    .infer = InferIntegerConv,
    .body = Body,
    .takes_bytes = true,
}));

}  // namespace

bool IntegerConv::Fits() const {
  const int range = input.high - input.low;
  const int64_t product = int64_t{range} * weights.limit();
  const int64_t terms = filter[0] * filter[1] * filter[2];
  return range <= UINT8_MAX && weights.limit() <= INT8_MAX && 2 * product <= INT16_MAX &&
         terms <= INT32_MAX / (2 * product);
}

Output IntegerConvolve(Input x, const Output& codes, const Output& scales, const Output& shifts,
                       const IntegerConv& conv) {
  const CallSite site(x);
  Attrs attrs = WindowAttrs(conv.window);
  attrs.Set("filter", Integers(conv.filter.begin(), conv.filter.end()));
  attrs.Set("bits", int64_t{conv.weights.bits});
  attrs.Set("odd", int64_t{conv.weights.is_odd});
  attrs.Set("multiplier", conv.input.multiplier);
  attrs.Set("low", int64_t{conv.input.low});
  attrs.Set("high", int64_t{conv.input.high});
  return AddComposite(kIntegerConv, Outputs{x, codes, scales, shifts}, std::move(attrs));
}

absl::StatusOr<IntegerConv> IntegerConvOf(const Attrs& attrs) {
  const Integers& sizes = attrs.integers("filter");
  if (sizes.size() != 4 || std::ranges::min(sizes) < 1)
    return Invalid("its filter must have four positive sizes");
  const int64_t bits = attrs.integer("bits");
  const int64_t low = attrs.integer("low");
  const int64_t high = attrs.integer("high");
  const double multiplier = attrs.number("multiplier");
  if (bits < 1 || bits > 7 || low < -UINT8_MAX || low > 0 || high < 0 || high > UINT8_MAX ||
      low == high || !std::isfinite(static_cast<float>(multiplier))) {
    return Invalid("it takes weights of 1 to 7 bits, and levels around 0 that fit in a byte");
  }
  IntegerConv conv{.filter = {sizes[0], sizes[1], sizes[2], sizes[3]},
                   .weights = {static_cast<int>(bits), attrs.integer("odd") != 0},
                   .input = {multiplier, static_cast<int>(low), static_cast<int>(high)}};
  BELFRY_RETURN_IF_ERROR(conv.filter.Check());
  BELFRY_ASSIGN_OR_RETURN(conv.window, WindowOf(attrs));
  if (!conv.Fits()) return Invalid("its sums could overflow");
  return conv;
}

absl::StatusOr<ConvGeometry> IntegerConvGeometryOf(const ShapeContext& context) {
  BELFRY_ASSIGN_OR_RETURN(const IntegerConv conv, IntegerConvOf(context.attrs));
  const TensorType operands[] = {context.inputs[0], {context.dtype(0), conv.filter}};
  return ConvGeometryOf(ConvPass::kForward, {operands, context.attrs});
}

std::vector<const OpDef*> IntegerOps() { return {&kIntegerConv}; }

}  // namespace belfry::internal
