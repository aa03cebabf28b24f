// Convolutions, whose channels go last and stay there.
#include <algorithm>

#include "belfry/onnx/operators.h"
#include "belfry/onnx/sliding.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/volume_ops.h"

namespace belfry::internal::importing {
namespace {

// Both kinds have the taps first, and their two axes of channels exchanged.
struct Operands {
  Operands(Call& call, int max_rank)
      : rank(call.In(0, 3, max_rank).rank()), groups(call.Integer("group", 1)) {
    const Shape shape = call.In(1, rank, rank).shape();
    if (!shape.is_known() || shape.num_elements() == 0 || groups < 1 || groups > shape[0])
      Fail("it cannot have ", groups, " groups and the weights ", shape);
    kernel.assign(shape.begin() + 2, shape.end());
    Order order = PlainOrder(rank);
    std::ranges::rotate(order, order.begin() + 2);
    std::iter_swap(order.end() - 1, order.end() - 2);
    x = call.In(0).As(ChannelsLast(rank));
    filter = call.In(1).AsParameter().As(order);
  }

  Values Biased(const Output& y, const Call& call) const {
    return {{call.Has(2) ? y + call.In(2, 1, 1).AsParameter().Plain() : y, ChannelsLast(rank)}};
  }

  int rank;
  int64_t groups;
  Integers kernel;
  Output x;
  Output filter;
};

Values Convolved(Call& call) {
  const Operands in(call, 5);
  const int64_t channels = in.filter.shape()[-2] * in.groups;
  Output x = WithSize(in.x, -1, channels);
  if (x.shape()[-1] != channels)
    Fail("its weights are for ", channels, " channels, not ", x.shape()[-1]);
  const std::vector<Sliding> slidings = SlidingsOf(call, in.kernel);
  const Window window = WindowOf(slidings);
  if (in.rank < 5)
    return in.Biased((in.rank == 3 ? Convolve1D : Convolve)(x, in.filter, window), call);
  const Sliding& depth = slidings[0];
  if (depth.is_same && depth.stride > 1) Fail("Belfry must know the depth that it pads");
  x = PadWith(x, 1, depth.before, depth.after, {});
  return in.Biased(Convolve3D(x, in.filter, window,
                              {.stride = depth.stride, .padding = 0, .dilation = depth.dilation}),
                   call);
}

// Its pads crop the whole result. Where they come out negative, zeros are added.
Values ConvolvedBack(Call& call) {
  const Operands in(call, 4);
  std::vector<Sliding> slidings = SlidingsOf(call, in.kernel, /*pads_itself=*/false);
  const size_t count = slidings.size();
  const Integers extra = call.List("output_padding", count, 0, 0);
  const Integers wanted = call.List("output_shape", count, 0, 0);
  const std::string mode = call.Text("auto_pad");
  Dims dims = {DimOf(in.x, 0)};
  Integers zeros;
  for (size_t i = 0; i < count; ++i) {
    Sliding& along = slidings[i];
    const Dim whole =
        (Bounded({DimOf(in.x, static_cast<int>(i) + 1)})[0] + -1) * along.stride + along.reach();
    if (wanted[i] > 0 || mode.starts_with("SAME")) {
      const int64_t total =
          extra[i] + (wanted[i] > 0 ? Fixed(whole, "the size of its input") - wanted[i]
                                    : along.reach() - along.stride);
      along.before = total < 0 ? 0 : mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      along.after = total - along.before;
    }
    along.after -= extra[i];
    zeros.push_back(std::max<int64_t>(-along.after, 0));
    along.after += zeros.back();
    dims.push_back(whole + -(along.before + along.after));
  }
  dims.emplace_back(in.filter.shape()[-2] * in.groups);
  const Output x = WithSize(in.x, -1, in.filter.shape()[-1]);
  Output y;
  if (count == 1) {
    dims.insert(dims.begin() + 1, 1);
    const Output row = ExpandDims(x, 1);
    y = Squeeze(ConvolveInputGrad(row, ExpandDims(in.filter, 0), dims, WindowOf(slidings)), 1);
  } else {
    y = ConvolveInputGrad(x, in.filter, dims, WindowOf(slidings));
  }
  for (size_t i = 0; i < count; ++i) y = PadWith(y, static_cast<int>(i) + 1, 0, zeros[i], {});
  return in.Biased(y, call);
}

}  // namespace

Operators ConvolutionOperators() {
  return {{.name = "Conv", .import = Convolved, .since = 1},
          {.name = "ConvTranspose", .import = ConvolvedBack, .since = 11}};
}

}  // namespace belfry::internal::importing
