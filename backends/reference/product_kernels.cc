// Matrix products and convolutions.
#include "belfry/backends/reference/kernels.h"
#include "belfry/base/status.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/node_geometry.h"

namespace belfry::internal::reference {
namespace {

absl::Status MatMul(const KernelContext& c) {
  const auto [batch, m, n, k, transpose_a, transpose_b] = MatMulGeometryOf(c);
  for (int64_t index = 0; index < batch * m * n; ++index) {
    const int64_t matrix = index / (m * n);
    const int64_t row = index / n % m;
    const int64_t column = index % n;
    double sum = 0;
    for (int64_t i = 0; i < k; ++i) {
      sum += Load(c, 0, matrix * m * k + (transpose_a ? i * m + row : row * k + i)) *
             Load(c, 1, matrix * k * n + (transpose_b ? column * k + i : i * n + column));
    }
    Store(c, index, sum);
  }
  return absl::OkStatus();
}

// The input position that an output position reads with a tap of the kernel, or -1 in the padding.
int64_t InputAt(const ConvAxis& axis, int64_t output, int64_t tap) {
  const int64_t input = output * axis.stride + tap * axis.dilation - axis.pad;
  return input >= 0 && input < axis.input ? input : -1;
}

// The output position that reads an input position with that tap, or -1.
int64_t OutputAt(const ConvAxis& axis, int64_t input, int64_t tap) {
  const int64_t steps = input + axis.pad - tap * axis.dilation;
  return steps >= 0 && steps % axis.stride == 0 && steps / axis.stride < axis.output
             ? steps / axis.stride
             : -1;
}

// Each member gives one element of its pass's result.
class Convolution {
 public:
  Convolution(const KernelContext& context, const ConvGeometry& geometry)
      : c_(context),
        g_(geometry),
        group_in_(g_.in_channels / g_.groups),
        group_out_(g_.out_channels / g_.groups) {}

  double Forward(int64_t image, int64_t row, int64_t column, int64_t out) const {
    double sum = 0;
    for (int64_t tap = 0; tap < g_.h.kernel * g_.w.kernel; ++tap) {
      const int64_t y = InputAt(g_.h, row, tap / g_.w.kernel);
      const int64_t x = InputAt(g_.w, column, tap % g_.w.kernel);
      for (int64_t in = 0; y >= 0 && x >= 0 && in < group_in_; ++in) {
        sum += Load(c_, 0, InX(image, y, x, out / group_out_ * group_in_ + in)) *
               Load(c_, 1, InFilter(tap, in, out));
      }
    }
    return sum;
  }

  double InputGrad(int64_t image, int64_t y, int64_t x, int64_t in) const {
    double sum = 0;
    for (int64_t tap = 0; tap < g_.h.kernel * g_.w.kernel; ++tap) {
      const int64_t row = OutputAt(g_.h, y, tap / g_.w.kernel);
      const int64_t column = OutputAt(g_.w, x, tap % g_.w.kernel);
      for (int64_t i = 0; row >= 0 && column >= 0 && i < group_out_; ++i) {
        const int64_t out = in / group_in_ * group_out_ + i;
        sum += Load(c_, 0, InY(image, row, column, out)) *
               Load(c_, 1, InFilter(tap, in % group_in_, out));
      }
    }
    return sum;
  }

  double FilterGrad(int64_t tap_row, int64_t tap_column, int64_t in, int64_t out) const {
    double sum = 0;
    for (int64_t image = 0; image < g_.batch; ++image) {
      for (int64_t row = 0; row < g_.h.output; ++row) {
        for (int64_t column = 0; column < g_.w.output; ++column) {
          const int64_t y = InputAt(g_.h, row, tap_row);
          const int64_t x = InputAt(g_.w, column, tap_column);
          if (y < 0 || x < 0) continue;
          sum += Load(c_, 0, InX(image, y, x, out / group_out_ * group_in_ + in)) *
                 Load(c_, 1, InY(image, row, column, out));
        }
      }
    }
    return sum;
  }

 private:
  int64_t InX(int64_t image, int64_t y, int64_t x, int64_t channel) const {
    return ((image * g_.h.input + y) * g_.w.input + x) * g_.in_channels + channel;
  }
  int64_t InY(int64_t image, int64_t row, int64_t column, int64_t channel) const {
    return ((image * g_.h.output + row) * g_.w.output + column) * g_.out_channels + channel;
  }
  int64_t InFilter(int64_t tap, int64_t in, int64_t out) const {
    return (tap * group_in_ + in) * g_.out_channels + out;
  }

  const KernelContext& c_;
  ConvGeometry g_;
  int64_t group_in_;
  int64_t group_out_;
};

template <ConvPass pass, auto element>
absl::Status Convolve(const KernelContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry geometry, ConvGeometryOf(pass, c));
  const Convolution convolution(c, geometry);
  const Shape& s = c.output_type.shape;
  for (int64_t i = 0; i < s.num_elements(); ++i) {
    Store(c, i,
          (convolution.*element)(i / s[3] / s[2] / s[1], i / s[3] / s[2] % s[1], i / s[3] % s[2],
                                 i % s[3]));
  }
  return absl::OkStatus();
}

}  // namespace

void AddProductKernels(KernelTable& table) {
  table["MatMul"] = MatMul;
  table["Conv2D"] = Convolve<ConvPass::kForward, &Convolution::Forward>;
  table["Conv2DInputGrad"] = Convolve<ConvPass::kInputGrad, &Convolution::InputGrad>;
  table["Conv2DFilterGrad"] = Convolve<ConvPass::kFilterGrad, &Convolution::FilterGrad>;
}

}  // namespace belfry::internal::reference
