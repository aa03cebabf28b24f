#include "belfry/ops/conv_ops.h"

#include "belfry/base/status.h"
#include "belfry/graph/graph_data.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"

namespace belfry {
namespace {

using internal::ConvGeometry;
using internal::ConvPass;
using internal::WindowAttrs;
using internal::WithDims;
using internal::WithWindow;

Shape OutputShape(const ConvGeometry& conv) {
  return {conv.batch, conv.h.output, conv.w.output, conv.out_channels};
}

absl::StatusOr<ConvGeometry> Measure(const Shape& x, const Shape& filter, const Attrs& attrs) {
  if (x.rank() != 4 || x[3] < 1) {
    return Invalid("the images must be [batch, height, width, channels] with known channels, not ",
                   x);
  }
  if (filter.rank() != 4 || filter[2] < 1 || filter[3] < 1) {
    return Invalid("the filter must be [rows, columns, in, out] with known sizes, not ", filter);
  }
  if (x[3] % filter[2] != 0 || filter[3] % (x[3] / filter[2]) != 0) {
    return Invalid("the filter ", filter, " does not fit the ", x[3], " channels of ", x);
  }
  ConvGeometry conv{x[0], x[3], filter[3], x[3] / filter[2]};
  BELFRY_ASSIGN_OR_RETURN(const Window window, internal::WindowOf(attrs));
  BELFRY_ASSIGN_OR_RETURN(conv.h, internal::Slide(window, 1, x[1], filter[0]));
  BELFRY_ASSIGN_OR_RETURN(conv.w, internal::Slide(window, 2, x[2], filter[1]));
  return conv;
}

template <ConvPass pass>
absl::StatusOr<TensorType> Infer(const ShapeContext& c) {
  if (!IsFloat(c.dtype(0)) || c.dtype(0) != c.dtype(1)) {
    return Invalid("it takes floats of one dtype, not ", c.dtype(0), " and ", c.dtype(1));
  }
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry conv, ConvGeometryOf(pass, c));
  if (pass == ConvPass::kForward) return TensorType{c.dtype(0), OutputShape(conv)};
  const Shape& dy = c.shape(pass == ConvPass::kInputGrad ? 0 : 1);
  if (!dy.IsCompatibleWith(OutputShape(conv))) {
    return Invalid("the convolution gives ", OutputShape(conv), ", not ", dy);
  }
  return TensorType{c.dtype(0), *internal::ResolveDims(c, 2)};
}

const OpDef kConv2D = WithWindow({
    .name = "Conv2D",
    .inputs = 2,
    .infer = Infer<ConvPass::kForward>,
    .gradient =
        [](const GradientContext& c) {
          const Window window = *internal::WindowOf(c.attrs);
          const Dims dims = DimsOf(c.inputs[c.input]);
          return c.input == 0 ? ConvolveInputGrad(c.gradient, c.inputs[1], dims, window)
                              : ConvolveFilterGrad(c.inputs[0], c.gradient, dims, window);
        },
    .gradient_mask = GradientMask::kNever,
});

const OpDef kConv2DInputGrad = WithDims(WithWindow({
    .name = "Conv2DInputGrad",
    .inputs = 2,
    .infer = Infer<ConvPass::kInputGrad>,
    .gradient =
        [](const GradientContext& c) {
          const Window window = *internal::WindowOf(c.attrs);
          return c.input == 0
                     ? Convolve(c.gradient, c.inputs[1], window)
                     : ConvolveFilterGrad(c.gradient, c.inputs[0], DimsOf(c.inputs[1]), window);
        },
    .gradient_mask = GradientMask::kNever,
}));

const OpDef kConv2DFilterGrad = WithDims(WithWindow({
    .name = "Conv2DFilterGrad",
    .inputs = 2,
    .infer = Infer<ConvPass::kFilterGrad>,
    .gradient =
        [](const GradientContext& c) {
          const Window window = *internal::WindowOf(c.attrs);
          return c.input == 0
                     ? ConvolveInputGrad(c.inputs[1], c.gradient, DimsOf(c.inputs[0]), window)
                     : Convolve(c.inputs[0], c.gradient, window);
        },
    .gradient_mask = GradientMask::kNever,
}));

// Moves a Pad that shifts the picture, as causal convolutions do, into the window. Only there can a
// kernel see that later pixels must not touch earlier results, not even through its rounding.
void AbsorbUnevenPad(Output& x, Padding& padding) {
  if (padding.same || x.rank() != 4) return;
  Output source = x;
  Padding sum = padding;
  bool is_uneven = false;
  while (source.op() == "MapAxis" && source.node().attrs.text("map") == "zero_pad") {
    const internal::Node& pad = source.node();
    const int64_t axis = pad.attrs.integer("axis");
    const Integers& margins = pad.attrs.integers("parameters");
    if ((axis != 1 && axis != 2) || !pad.control_inputs.empty()) break;
    (axis == 1 ? sum.top : sum.left) += margins[0];
    (axis == 1 ? sum.bottom : sum.right) += margins[1];
    is_uneven |= margins[0] != margins[1];
    source = Output(x.graph(), pad.inputs[0]);
  }
  if (!is_uneven) return;
  x = source;
  padding = sum;
}

}  // namespace

Output Convolve(Input x, Input filter, const Window& window) {
  const CallSite site(x);
  Output images = x;
  Window whole = window;
  AbsorbUnevenPad(images, whole.padding);
  return AddOp(kConv2D, {images, filter}, WindowAttrs(whole));
}

Output ConvolveInputGrad(Input dy, Input filter, const Dims& x_dims, const Window& window) {
  const CallSite site(dy);
  return internal::AddOpWithDims(kConv2DInputGrad, {dy, filter}, x_dims, WindowAttrs(window));
}

Output ConvolveFilterGrad(Input x, Input dy, const Dims& filter_dims, const Window& window) {
  const CallSite site(x);
  return internal::AddOpWithDims(kConv2DFilterGrad, {x, dy}, filter_dims, WindowAttrs(window));
}

namespace internal {

absl::StatusOr<ConvGeometry> ConvGeometryOf(ConvPass pass, const ShapeContext& context) {
  if (pass == ConvPass::kForward) return Measure(context.shape(0), context.shape(1), context.attrs);
  BELFRY_ASSIGN_OR_RETURN(const Shape result, ResolveDims(context, 2));
  return pass == ConvPass::kInputGrad ? Measure(result, context.shape(1), context.attrs)
                                      : Measure(context.shape(0), result, context.attrs);
}

std::vector<const OpDef*> ConvOps() { return {&kConv2D, &kConv2DInputGrad, &kConv2DFilterGrad}; }

}  // namespace internal
}  // namespace belfry
