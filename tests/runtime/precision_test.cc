// Mixed precision, against products of operands that were rounded beforehand.
#include "belfry/backends/cpu/products/products.h"
#include "belfry/backends/reference/interpreter.h"
#include "belfry/base/bfloat16.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using ::testing::HasSubstr;

Tensor Rounded(const Tensor& values) {
  Tensor rounded = values.Clone();
  for (float& value : rounded.values<float>())
    value = internal::FromBFloat16(internal::ToBFloat16(value));
  return rounded;
}

class PrecisionTest : public GraphTest {
 protected:
  // Every pass of a convolution and every layout of a matrix product, with `width` channels.
  void Build(const DeviceName& device, int64_t width, int64_t batch) {
    const DeviceScope placed(device);
    const auto operand = [&](const Shape& shape) {
      request.feeds.push_back(
          {Placeholder("x", kF32, shape), RandomTensor(shape, request.feeds.size())});
      // No value is a tie, which emulation may round the other way.
      for (float& value : request.feeds.back().value.values<float>())
        value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) | 1);
      return request.feeds.back().node;
    };
    const Output x = operand({batch, 9, 7, width});
    const Output filter = operand({5, 5, width, 2 * width});
    const Output dy = operand({batch, 9, 7, 2 * width});
    const Output a = operand({5 * width + 1, 7 * width});
    const Output b = operand({7 * width, 9 * width + 1});
    request.fetches = {Convolve(x, filter), ConvolveInputGrad(dy, filter, DimsOf(x)),
                       ConvolveFilterGrad(x, dy, DimsOf(filter)), MatMul(a, b),
                       MatMul(b, a, {true, true})};
  }

  std::vector<Tensor> Run(Precision precision) {
    SessionOptions options = kChecked;
    options.precision = precision;
    return Must(NewSession(graph, options).Run(request));
  }

  std::vector<Tensor> OfRoundedOperands() const {
    RunRequest rounded = request;
    for (Feed& feed : rounded.feeds) feed.value = Rounded(feed.value);
    return Must(internal::reference::Interpreter(graph).Run(rounded));
  }

  RunRequest request;
};

TEST(BFloat16, RoundsToTheNearestEven) {
  using internal::ToBFloat16;
  EXPECT_EQ(ToBFloat16(1), 0x3F80);
  EXPECT_EQ(ToBFloat16(1 + 0x1p-8F), 0x3F80);
  EXPECT_EQ(ToBFloat16(1 + 0x3p-8F), 0x3F82);
  EXPECT_EQ(ToBFloat16(-1 - 0x1.1p-8F), 0xBF81);
  EXPECT_EQ(ToBFloat16(std::numeric_limits<float>::max()), 0x7F80);
  EXPECT_TRUE(std::isnan(internal::FromBFloat16(ToBFloat16(std::bit_cast<float>(0x7F800001)))));
}

TEST_F(PrecisionTest, EmulationRoundsBothOperandsAndNothingElse) {
  Build(Cpu(0), 8, 2);
  const std::vector<Tensor> got = Run(Precision::kEmulatedBFloat16);
  const std::vector<Tensor> want = OfRoundedOperands();
  const std::vector<Tensor> plain = Run(Precision::kFloat32);
  for (size_t i = 0; i < want.size(); ++i) {
    EXPECT_TRUE(Close(got[i], want[i], 2e-6)) << i;
    EXPECT_FALSE(Close(plain[i], want[i], 1e-4)) << i;
  }
}

TEST_F(PrecisionTest, AGpuPacksItsOperands) {
  Build({"sim", 0}, 8, 2);
  const std::vector<Tensor> got = Run(Precision::kBFloat16);
  const std::vector<Tensor> want = OfRoundedOperands();
  // A convolution's result passes through bfloat16 too.
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_TRUE(Close(got[i], want[i], 0x1p-8)) << i;
    EXPECT_TRUE(got[i].SameBits(Rounded(got[i]))) << i;
  }
  for (size_t i = 3; i < want.size(); ++i) EXPECT_TRUE(Close(got[i], want[i], 2e-6)) << i;
  EXPECT_THAT(log, testing::IsEmpty());
}

TEST_F(PrecisionTest, ACpuUsesItsInstructionsOrSaysThatItHasNone) {
  Build(Cpu(0), 32, 3);
  const std::vector<Tensor> got = Run(Precision::kBFloat16);
  const std::vector<Tensor> plain = Run(Precision::kFloat32);
  const bool has_them = internal::cpu::HasBFloat16();
  for (size_t i = 0; i < plain.size(); ++i) {
    EXPECT_TRUE(Close(got[i], plain[i], has_them ? 0x1p-7 : 0)) << i;
  }
  EXPECT_EQ(log.size(), has_them ? 0 : 1);
  for (const std::string& line : log) EXPECT_THAT(line, HasSubstr("stays in float32"));
}

}  // namespace
}  // namespace belfry
