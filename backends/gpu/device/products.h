// Products with a thread for each element of the result, summed in double. For what the libraries
// do not take: f64, empty operands, and convolutions that cuDNN has no engine for.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_PRODUCTS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_PRODUCTS_H_

#include "belfry/backends/gpu/device/indices.h"

namespace belfry::internal::device {

// (a, b, c)
template <typename T>
struct MatMul {
  MatMulGeometry p;

  void operator()(Operands operands, uint32_t thread) const {
    uint32_t item = thread;
    const int64_t column = Take(item, p.n);
    const int64_t row = Take(item, p.m);
    double sum = 0;
    for (int64_t i = 0; i < p.k; ++i) {
      const double a =
          At<T>(operands[0], item * p.m * p.k + (p.transpose_a ? i * p.m + row : row * p.k + i));
      sum += a * At<T>(operands[1],
                       item * p.k * p.n + (p.transpose_b ? column * p.k + i : i * p.n + column));
    }
    Store<T>(operands[2], thread, sum);
  }
};

// (images, images of another size). The first lie at (top, left) of the second, among zeros.
struct Reframe {
  int64_t height, width, channels;
  int64_t new_height, new_width;
  int64_t top, left;

  void operator()(Operands operands, uint32_t thread) const {
    Pixel at = PixelOf(thread, new_height, new_width, channels);
    at.row -= top;
    at.column -= left;
    const bool inside = at.row >= 0 && at.row < height && at.column >= 0 && at.column < width;
    At<float>(operands[1], thread) =
        inside ? At<float>(operands[0], IndexOf(at, height, width, channels)) : 0;
  }
};

// The pass's two operands, and its result.
template <typename T>
struct Convolve {
  ConvGeometry conv;
  ConvPass pass;
  bool outputs_first;  // Whether the filter is [out, rows, columns, in / groups], as cuDNN's is.

  void operator()(Operands operands, uint32_t thread) const {
    const double sum = pass == ConvPass::kForward     ? Forward(operands, thread)
                       : pass == ConvPass::kInputGrad ? InputGrad(operands, thread)
                                                      : FilterGrad(operands, thread);
    Store<T>(operands[2], thread, sum);
  }

  int64_t GroupIn() const { return conv.in_channels / conv.groups; }
  int64_t GroupOut() const { return conv.out_channels / conv.groups; }
  int64_t Taps() const { return conv.h.kernel * conv.w.kernel; }

  int64_t InFilter(int64_t tap, int64_t in, int64_t out) const {
    return outputs_first ? (out * Taps() + tap) * GroupIn() + in
                         : (tap * GroupIn() + in) * conv.out_channels + out;
  }

  // Where in x the group's first channel is that `y` reads with a tap; negative in the padding.
  int64_t InX(const Pixel& y, int64_t tap) const {
    const Pixel x = {y.image,
                     y.row * conv.h.stride + tap / conv.w.kernel * conv.h.dilation - conv.h.pad,
                     y.column * conv.w.stride + tap % conv.w.kernel * conv.w.dilation - conv.w.pad,
                     static_cast<uint32_t>(y.channel / GroupOut() * GroupIn())};
    if (x.row < 0 || x.row >= conv.h.input || x.column < 0 || x.column >= conv.w.input) return -1;
    return IndexOf(x, conv.h.input, conv.w.input, conv.in_channels);
  }

  // The output that reads `input` with a tap; negative if none does.
  static int64_t Reader(const ConvAxis& axis, int64_t input, int64_t tap) {
    const int64_t steps = input + axis.pad - tap * axis.dilation;
    return steps % axis.stride == 0 && steps / axis.stride < axis.output ? steps / axis.stride : -1;
  }

  double Forward(Operands operands, uint32_t thread) const {
    const Pixel y = PixelOf(thread, conv.h.output, conv.w.output, conv.out_channels);
    double sum = 0;
    for (int64_t tap = 0; tap < Taps(); ++tap) {
      const int64_t x = InX(y, tap);
      for (int64_t in = 0; x >= 0 && in < GroupIn(); ++in) {
        sum +=
            double{At<T>(operands[0], x + in)} * At<T>(operands[1], InFilter(tap, in, y.channel));
      }
    }
    return sum;
  }

  double InputGrad(Operands operands, uint32_t thread) const {
    const Pixel x = PixelOf(thread, conv.h.input, conv.w.input, conv.in_channels);
    const uint32_t first = x.channel / GroupIn() * GroupOut();
    double sum = 0;
    for (int64_t tap = 0; tap < Taps(); ++tap) {
      const Pixel y = {x.image, Reader(conv.h, x.row, tap / conv.w.kernel),
                       Reader(conv.w, x.column, tap % conv.w.kernel), first};
      if (y.row < 0 || y.column < 0) continue;
      const int64_t at = IndexOf(y, conv.h.output, conv.w.output, conv.out_channels);
      for (int64_t out = 0; out < GroupOut(); ++out) {
        sum += double{At<T>(operands[0], at + out)} *
               At<T>(operands[1], InFilter(tap, x.channel % GroupIn(), first + out));
      }
    }
    return sum;
  }

  double FilterGrad(Operands operands, uint32_t thread) const {
    uint32_t out = outputs_first ? 0 : Take(thread, conv.out_channels);
    const int64_t in = Take(thread, GroupIn());
    const int64_t tap = Take(thread, Taps());
    if (outputs_first) out = thread;
    double sum = 0;
    for (int64_t pixel = 0; pixel < conv.batch * conv.h.output * conv.w.output; ++pixel) {
      const uint32_t y = pixel * conv.out_channels + out;
      const int64_t x = InX(PixelOf(y, conv.h.output, conv.w.output, conv.out_channels), tap);
      if (x >= 0) sum += double{At<T>(operands[0], x + in)} * At<T>(operands[1], y);
    }
    return sum;
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_PRODUCTS_H_
