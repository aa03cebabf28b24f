// Products with a thread for each element of the result, summed in double. For what the libraries
// do not take: f64, empty operands, and convolutions that cuDNN has no engine for.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_PRODUCTS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_PRODUCTS_H_

#include "belfry/backends/gpu/device/images.h"

namespace belfry::internal::device {

// A sum calls term(index in the first operand, index in the second) for each of its terms. The host
// checks and simulates the libraries with the same sums.
struct MatMulTerms {
  MatMulGeometry p;

  template <typename Term>
  BELFRY_INLINE void ForEach(uint32_t element, Term term) const {
    const int64_t column = Take(element, p.n);
    const int64_t row = Take(element, p.m);
    for (int64_t i = 0; i < p.k; ++i) {
      term(element * p.m * p.k + (p.transpose_a ? i * p.m + row : row * p.k + i),
           element * p.k * p.n + (p.transpose_b ? column * p.k + i : i * p.n + column));
    }
  }
};

struct ConvTerms {
  ConvGeometry conv;
  ConvPass pass;
  bool outputs_first;  // Whether the filter is [out, rows, columns, in / groups], as cuDNN's is.

  template <typename Term>
  BELFRY_INLINE void ForEach(uint32_t element, Term term) const {
    if (pass == ConvPass::kForward) Forward(element, term);
    if (pass == ConvPass::kInputGrad) InputGrad(element, term);
    if (pass == ConvPass::kFilterGrad) FilterGrad(element, term);
  }

  int64_t GroupIn() const { return conv.in_channels / conv.groups; }
  int64_t GroupOut() const { return conv.out_channels / conv.groups; }
  int64_t Taps() const { return conv.h.kernel * conv.w.kernel; }

  int64_t InFilter(int64_t tap, int64_t in, int64_t out) const {
    return outputs_first ? (out * Taps() + tap) * GroupIn() + in
                         : (tap * GroupIn() + in) * conv.out_channels + out;
  }

  bool IsInside(const Pixel& x) const {
    return x.row >= 0 && x.row < conv.h.input && x.column >= 0 && x.column < conv.w.input;
  }

  // Where in x the group's first channel is that `y` reads with a tap; negative in the padding.
  int64_t InX(const Pixel& y, int64_t tap) const {
    const Pixel x = {y.image,
                     y.row * conv.h.stride + tap / conv.w.kernel * conv.h.dilation - conv.h.pad,
                     y.column * conv.w.stride + tap % conv.w.kernel * conv.w.dilation - conv.w.pad,
                     static_cast<uint32_t>(y.channel / GroupOut() * GroupIn())};
    if (!IsInside(x)) return -1;
    return IndexOf(x, conv.h.input, conv.w.input, conv.in_channels);
  }

  // The output that reads `input` with a tap; negative if none does.
  static int64_t Reader(const ConvAxis& axis, int64_t input, int64_t tap) {
    const int64_t steps = input + axis.pad - tap * axis.dilation;
    return steps % axis.stride == 0 && steps / axis.stride < axis.output ? steps / axis.stride : -1;
  }

  template <typename Term>
  BELFRY_INLINE void Forward(uint32_t element, Term term) const {
    const Pixel y = PixelOf(element, conv.h.output, conv.w.output, conv.out_channels);
    for (int64_t tap = 0; tap < Taps(); ++tap) {
      const int64_t x = InX(y, tap);
      for (int64_t in = 0; x >= 0 && in < GroupIn(); ++in)
        term(x + in, InFilter(tap, in, y.channel));
    }
  }

  template <typename Term>
  BELFRY_INLINE void InputGrad(uint32_t element, Term term) const {
    const Pixel x = PixelOf(element, conv.h.input, conv.w.input, conv.in_channels);
    const int64_t in = x.channel % GroupIn();
    const uint32_t first = x.channel / GroupIn() * GroupOut();
    for (int64_t tap = 0; tap < Taps(); ++tap) {
      const Pixel y = {x.image, Reader(conv.h, x.row, tap / conv.w.kernel),
                       Reader(conv.w, x.column, tap % conv.w.kernel), first};
      if (y.row < 0 || y.column < 0) continue;
      const int64_t at = IndexOf(y, conv.h.output, conv.w.output, conv.out_channels);
      for (int64_t out = 0; out < GroupOut(); ++out) term(at + out, InFilter(tap, in, first + out));
    }
  }

  template <typename Term>
  BELFRY_INLINE void FilterGrad(uint32_t element, Term term) const {
    uint32_t out = outputs_first ? 0 : Take(element, conv.out_channels);
    const int64_t in = Take(element, GroupIn());
    const int64_t tap = Take(element, Taps());
    if (outputs_first) out = element;
    const int64_t top = tap / conv.w.kernel * conv.h.dilation - conv.h.pad;
    const int64_t left = tap % conv.w.kernel * conv.w.dilation - conv.w.pad;
    Pixel x = {0, 0, 0, static_cast<uint32_t>(out / GroupOut() * GroupIn() + in)};
    for (int64_t y = out; x.image < conv.batch; ++x.image) {
      for (int64_t row = 0; row < conv.h.output; ++row) {
        for (int64_t column = 0; column < conv.w.output; ++column, y += conv.out_channels) {
          x.row = row * conv.h.stride + top;
          x.column = column * conv.w.stride + left;
          if (IsInside(x)) term(IndexOf(x, conv.h.input, conv.w.input, conv.in_channels), y);
        }
      }
    }
  }
};

template <typename Terms>
struct PlainProduct {
  Array a;
  Array b;
  Array result;
  Terms terms;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    double sum = 0;
    terms.ForEach(thread, [&](uint32_t i, uint32_t j) {
      sum += a.Load<double>(block, i) * b.Load<double>(block, j);
    });
    result.Store(block, thread, sum);
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_PRODUCTS_H_
