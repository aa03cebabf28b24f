#include "belfry/ops/window.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/op_building.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMaxWindowSize = 1 << 20;

bool AllWithin(const Integers& values, int64_t low) {
  return std::ranges::all_of(values, [low](int64_t v) { return low <= v && v <= kMaxWindowSize; });
}

}  // namespace

OpDef WithWindow(OpDef op) {
  for (const char* name : {"stride", "padding", "dilation"}) {
    op.attrs.emplace_back(name, AttrKind::kIntegers);
  }
  return op;
}

Attrs WindowAttrs(const Window& window) {
  const Padding& pad = window.padding;
  return {
      {"stride", Integers{window.stride.height, window.stride.width}},
      {"padding", pad.same ? Integers{} : Integers{pad.top, pad.bottom, pad.left, pad.right}},
      {"dilation", Integers{window.dilation.height, window.dilation.width}},
  };
}

absl::StatusOr<Window> WindowOf(const Attrs& attrs) {
  const Integers& stride = attrs.integers("stride");
  const Integers& pad = attrs.integers("padding");
  const Integers& dilation = attrs.integers("dilation");
  if (stride.size() != 2 || dilation.size() != 2 || !AllWithin(stride, 1) ||
      !AllWithin(dilation, 1)) {
    return Invalid("strides and dilations must be from 1 to ", kMaxWindowSize);
  }
  if ((!pad.empty() && pad.size() != 4) || !AllWithin(pad, 0)) {
    return Invalid("padding must be from 0 to ", kMaxWindowSize, " on each side");
  }
  return Window{
      .stride = {stride[0], stride[1]},
      .padding = pad.empty() ? kSame : Padding{false, pad[0], pad[1], pad[2], pad[3]},
      .dilation = {dilation[0], dilation[1]},
  };
}

absl::StatusOr<ConvAxis> Slide(const Window& window, int axis, int64_t input, int64_t kernel) {
  if (kernel < 1 || kernel > kMaxWindowSize) {
    return Invalid("a kernel's size must be known and from 1 to ", kMaxWindowSize, ", not ",
                   kernel);
  }
  const bool vertical = axis == 1;
  const Padding& padding = window.padding;
  ConvAxis result{
      .input = input,
      .output = kAny,
      .kernel = kernel,
      .stride = vertical ? window.stride.height : window.stride.width,
      .dilation = vertical ? window.dilation.height : window.dilation.width,
      .pad = vertical ? padding.top : padding.left,
  };
  if (input == kAny) return result;
  const int64_t reach = (kernel - 1) * result.dilation + 1;
  if (padding.same) {
    result.output = (input + result.stride - 1) / result.stride;
    result.pad = std::max<int64_t>((result.output - 1) * result.stride + reach - input, 0) / 2;
    return result;
  }
  const int64_t padded = input + result.pad + (vertical ? padding.bottom : padding.right);
  if (padded < reach) {
    return Invalid("a window of ", reach, " does not fit the ", vertical ? "height " : "width ",
                   padded);
  }
  result.output = (padded - reach) / result.stride + 1;
  return result;
}

}  // namespace belfry::internal
