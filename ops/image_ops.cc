#include "belfry/ops/image_ops.h"

#include <algorithm>
#include <cmath>

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {
namespace {

using internal::Fail;
using internal::MapAxis;
using Kind = internal::AxisMap::Kind;

constexpr int64_t kMaxStride = 1 << 20;
constexpr double kMaxFactor = 1 << 20;

absl::Status CheckImages(const Shape& shape) {
  if (shape.rank() == 4) return absl::OkStatus();
  return Invalid("the images must be [batch, height, width, channels], not ", shape);
}

void RequireImages(const Output& x) {
  if (const absl::Status status = CheckImages(x.shape()); !status.ok()) Fail(status.message());
}

template <bool kGradient>
absl::StatusOr<TensorType> InferMaxPool(const ShapeContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const internal::ConvGeometry pool, internal::PoolGeometryOf(c));
  if (!IsFloat(c.dtype(0))) return Invalid("it takes floats, not ", c.dtype(0), "; use Cast");
  const TensorType& images = c.inputs[0];
  const TensorType pooled{c.dtype(0), {pool.batch, pool.h.output, pool.w.output, pool.in_channels}};
  const TensorType& wanted = kGradient ? pooled : images;
  if (c.dtype(1) != wanted.dtype || !c.shape(1).IsCompatibleWith(wanted.shape)) {
    return Invalid("its second input must be ", wanted, ", not ", c.inputs[1]);
  }
  return kGradient ? images : pooled;
}

Output DifferentiateMaxPool(bool of_gradient, const GradientContext& c);

template <bool kGradient>
OpDef MaxPoolOp(std::string_view name) {
  return internal::WithWindow({
      .name = std::string(name),
      .inputs = 2,
      .attrs = {{"size", AttrKind::kIntegers}},
      .infer = InferMaxPool<kGradient>,
      .gradient = std::bind_front(DifferentiateMaxPool, kGradient),
  });
}

// (x, values): the values at the places of x's maxima. So it is also MaxPoolGrad's gradient.
const OpDef kMaxPool = MaxPoolOp<false>("MaxPool");
// (x, dy): dy, added up at those places.
const OpDef kMaxPoolGrad = MaxPoolOp<true>("MaxPoolGrad");

Output DifferentiateMaxPool(bool of_gradient, const GradientContext& c) {
  if (c.input == 0) return {};
  return AddOp(of_gradient ? kMaxPool : kMaxPoolGrad, {c.inputs[0], c.gradient}, c.attrs);
}

Size2D StrideOf(Size2D size, const PoolOptions& options) {
  return options.stride.height == 0 && options.stride.width == 0 ? size : options.stride;
}

Output ResizeTo(Kind kind, const Input& x, const Dims& size) {
  const CallSite site(x);
  RequireImages(x);
  if (size.size() != 2 && size.size() != 4) {
    Fail("a size is {height, width} or the Dims of other images, not ", size.size(), " numbers");
  }
  const size_t height = size.size() == 4 ? 1 : 0;
  const Output wide = MapAxis(x, 2, kind, {}, {internal::LengthInput(2, size[height + 1])});
  return MapAxis(wide, 1, kind, {}, {internal::LengthInput(1, size[height])});
}

Output ResizeBy(Kind kind, const Input& x, double factor) {
  const CallSite site(x);
  RequireImages(x);
  if (std::isnan(factor) || factor <= 0 || factor > kMaxFactor) {
    Fail("a factor must be above 0 and at most 2^20, not ", factor);
  }
  const auto scaled = [&](int axis) -> Dim {
    if (factor == std::floor(factor)) return DimOf(x, axis) * static_cast<int64_t>(factor);
    if (x.shape()[axis] == kAny) {
      Fail("the factor ", factor, " is not whole, so ", x.type(),
           " needs a known height and width");
    }
    return static_cast<int64_t>(static_cast<double>(x.shape()[axis]) * factor);
  };
  return ResizeTo(kind, x, {scaled(1), scaled(2)});
}

}  // namespace

Output MaxPool(Input x, Size2D size, const PoolOptions& options) {
  Attrs attrs = internal::WindowAttrs({StrideOf(size, options), options.padding});
  attrs.Set("size", Integers{size.height, size.width});
  return AddOp(kMaxPool, {x, x}, std::move(attrs), x.location());
}

Layer MaxPool(Size2D size, const PoolOptions& options) {
  return [=](Input x) { return MaxPool(x, size, options); };
}

Output AvgPool(Input x, Size2D size, const PoolOptions& options) {
  const CallSite site(x);
  RequireImages(x);
  const Size2D stride = StrideOf(size, options);
  const Padding pad = options.padding.same ? Padding::Around(-1) : options.padding;
  if (!options.padding.same && std::min({pad.top, pad.bottom, pad.left, pad.right}) < 0) {
    Fail("padding cannot be negative");
  }
  const Output low =
      MapAxis(x, 1, Kind::kAverage, {size.height, stride.height, pad.top, pad.bottom});
  return MapAxis(low, 2, Kind::kAverage, {size.width, stride.width, pad.left, pad.right});
}

Layer AvgPool(Size2D size, const PoolOptions& options) {
  return [=](Input x) { return AvgPool(x, size, options); };
}

Output GlobalAvgPool(Input x) {
  const CallSite site(x);
  RequireImages(x);
  return Mean(x, {1, 2});
}

Output ResizeNearest(Input x, const Dims& size) { return ResizeTo(Kind::kNearest, x, size); }
Output ResizeNearest(Input x, double factor) { return ResizeBy(Kind::kNearest, x, factor); }

Layer ResizeNearest(Dims size) {
  return [size = std::move(size)](Input x) { return ResizeNearest(x, size); };
}

Layer ResizeNearest(double factor) {
  return [factor](Input x) { return ResizeNearest(x, factor); };
}

Output ResizeBilinear(Input x, const Dims& size) { return ResizeTo(Kind::kBilinear, x, size); }
Output ResizeBilinear(Input x, double factor) { return ResizeBy(Kind::kBilinear, x, factor); }

Layer ResizeBilinear(Dims size) {
  return [size = std::move(size)](Input x) { return ResizeBilinear(x, size); };
}

Layer ResizeBilinear(double factor) {
  return [factor](Input x) { return ResizeBilinear(x, factor); };
}

namespace internal {

absl::StatusOr<ConvAxis> SlidePool(const Window& window, int axis, int64_t input, int64_t size) {
  const Padding& pad = window.padding;
  const int64_t stride = axis == 1 ? window.stride.height : window.stride.width;
  const auto [least, most] =
      axis == 1 ? std::minmax(pad.top, pad.bottom) : std::minmax(pad.left, pad.right);
  if (std::min(size, stride) < 1 || std::max(size, stride) > kMaxStride) {
    return Invalid("a window's size and stride must be from 1 to ", kMaxStride, ", not ", size,
                   " and ", stride);
  }
  if (window.dilation.height != 1 || window.dilation.width != 1) {
    return Invalid("pooling takes no dilation");
  }
  if (least < 0 || most >= size) {
    return Invalid("the padding of a window of ", size, " must be from 0 to ", size - 1);
  }
  if (input == 0) return Invalid("the images have no pixels");
  return Slide(window, axis, input, size);
}

absl::StatusOr<ConvGeometry> PoolGeometryOf(const ShapeContext& context) {
  const Shape& x = context.shape(0);
  BELFRY_RETURN_IF_ERROR(CheckImages(x));
  const Integers& size = context.attrs.integers("size");
  if (size.size() != 2) return Invalid("its size must be two numbers");
  BELFRY_ASSIGN_OR_RETURN(const Window window, WindowOf(context.attrs));
  ConvGeometry pool{x[0], x[3], x[3], x[3]};
  BELFRY_ASSIGN_OR_RETURN(pool.h, SlidePool(window, 1, x[1], size[0]));
  BELFRY_ASSIGN_OR_RETURN(pool.w, SlidePool(window, 2, x[2], size[1]));
  return pool;
}

std::vector<const OpDef*> ImageOps() { return {&kMaxPool, &kMaxPoolGrad}; }

}  // namespace internal
}  // namespace belfry
