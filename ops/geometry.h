// The sizes of a convolution or a matrix product, as kernels need them.
#ifndef BELFRY_OPS_GEOMETRY_H_
#define BELFRY_OPS_GEOMETRY_H_

#include <cstdint>

namespace belfry::internal {

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return DivideUp(a, b) * b; }

// Along height or width, output position o reads the inputs o * stride + k * dilation - pad for k
// in [0, kernel). Positions outside [0, input) are zero.
struct ConvAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;
};

// The inputs, padding included, from the first to the last that adjacent outputs read.
constexpr int64_t Span(const ConvAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

// x is [batch, h.input, w.input, in_channels], y is [batch, h.output, w.output, out_channels],
// and the filter is [h.kernel, w.kernel, in_channels / groups, out_channels].
struct ConvGeometry {
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  ConvAxis h;
  ConvAxis w;
};

// How the two operands of a product are stored. It sums in float32 either way.
enum class Storage { kF32, kBFloat16 };

enum class ConvPass {
  kForward,     // (x, filter) -> y
  kInputGrad,   // (dy, filter) -> dx
  kFilterGrad,  // (x, dy) -> dfilter
};

// `batch` products c[m, n] = a[m, k] b[k, n]. A transposed a is stored as [k, m], b as [n, k].
struct MatMulGeometry {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool transpose_a = false;
  bool transpose_b = false;
};

}  // namespace belfry::internal

#endif  // BELFRY_OPS_GEOMETRY_H_
