#include <hwy/targets.h>

#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "belfry/backends/cpu/products/algorithms.h"
#include "belfry/backends/cpu/products/gemm_bfloat16.h"
#include "belfry/backends/cpu/products/onednn.h"
#include "belfry/backends/cpu/products/products.h"
#include "belfry/backends/cpu/products/winograd.h"
#include "belfry/base/bfloat16.h"
#include "belfry/tests/backends/products/harness.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry::internal::cpu {
namespace {

using enum ConvAlgorithm;
using Make = absl::FunctionRef<absl::StatusOr<std::unique_ptr<Kernel>>(int threads)>;

constexpr ConvPass kPasses[] = {ConvPass::kForward, ConvPass::kInputGrad, ConvPass::kFilterGrad};

// The bounds of docs/cpu-kernels.md. At these sizes oneDNN meets the direct algorithms' too.
constexpr double kDirectBound = 5e-6;
double Bound(ConvAlgorithm algorithm) {
  constexpr double kWinogradBounds[] = {5e-6, 1e-5, 2e-5, 5e-5, 1e-4};
  if (algorithm < kWinograd4 || algorithm > kWinograd8) return kDirectBound;
  return kWinogradBounds[static_cast<int>(algorithm) - 4];
}

ConvAxis Axis(int64_t input, int64_t kernel, int64_t stride, int64_t before, int64_t after,
              int64_t dilation = 1) {
  const int64_t output = (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
  return {input, output, kernel, stride, dilation, before};
}

ConvGeometry Square(int64_t batch, int64_t in, int64_t out, int64_t side, int64_t kernel,
                    int64_t stride) {
  const ConvAxis axis = Axis(side, kernel, stride, (kernel - 1) / 2, (kernel - 1) / 2);
  return {batch, in, out, 1, axis, axis};
}

std::string Describe(ConvPass pass, const ConvGeometry& conv) {
  std::string text = absl::StrCat("pass ", pass, " of {", conv.batch, ", ", conv.in_channels, ", ",
                                  conv.out_channels, ", ", conv.groups);
  for (const ConvAxis& a : {conv.h, conv.w}) {
    absl::StrAppend(&text, ", {", a.input, ", ", a.output, ", ", a.kernel, ", ", a.stride, ", ",
                    a.dilation, ", ", a.pad, "}");
  }
  return text + "}";
}

// Our own kernels also allocate nothing, and give the same bits at any alignment and thread count.
void CheckOwnKernel(const Problem& problem, double bound, Make make) {
  for (int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    const Outcome alone = RunGuarded(*Must(make(1)), problem, 1);
    const Outcome shared = RunGuarded(*Must(make(3)), problem, 3, 1);
    hwy::SetSupportedTargetsForTest(0);
    EXPECT_LT(RelativeError(alone.values, problem), bound);
    EXPECT_TRUE(alone.values == shared.values);
    EXPECT_EQ(alone.allocations + shared.allocations, 0);
  }
}

void CheckOneDnn(const Problem& problem, Make make) {
  const Outcome alone = RunGuarded(*Must(make(1)), problem, 1);
  EXPECT_LT(RelativeError(alone.values, problem), kDirectBound);
  EXPECT_TRUE(RunGuarded(*Must(make(3)), problem, 3, 1).values == alone.values);
}

void CheckConv(const ConvGeometry& conv, const std::vector<ConvAlgorithm>& algorithms) {
  for (ConvPass pass : kPasses) {
    const Problem problem = MakeProblem(pass, conv);
    for (ConvAlgorithm algorithm : algorithms) {
      SCOPED_TRACE(absl::StrCat("algorithm ", algorithm, ", ", Describe(pass, conv)));
      const auto make = [&](int threads) { return MakeConvKernel(algorithm, pass, conv, threads); };
      if (algorithm == kOneDnn) {
        CheckOneDnn(problem, make);
      } else {
        CheckOwnKernel(problem, Bound(algorithm), make);
      }
    }
  }
}

class Draws {
 public:
  int64_t Between(int64_t low, int64_t high) { return low + engine_() % (high - low + 1); }

  // The padding may exceed the kernel, and the last inputs may go unread.
  ConvAxis AnyAxis(int64_t kernel, int64_t stride, int64_t dilation) {
    const int64_t before = Between(0, 3), after = Between(0, 3);
    const int64_t least = std::max<int64_t>((kernel - 1) * dilation + 1 - before - after, 1);
    return Axis(least + Between(0, 14), kernel, stride, before, after, dilation);
  }

  ConvAxis AnyAxis(int64_t max_stride) {
    const int64_t kernel = Between(1, 5), stride = Between(1, max_stride);
    return AnyAxis(kernel, stride, Between(1, 2));
  }

 private:
  std::mt19937 engine_;
};

TEST(OneDnn, ComputesAnyConvolution) {
  CheckConv(Square(2, 32, 48, 14, 4, 2), {kOneDnn});
  CheckConv({1, 8, 8, 8, Axis(9, 3, 1, 2, 0), Axis(8, 3, 1, 0, 2)}, {kOneDnn});
  CheckConv({3, 17, 16, 1, Axis(12, 1, 3, 0, 0), Axis(11, 2, 4, 0, 0)}, {kOneDnn});
  Draws draws;
  for (int i = 0; i < 12; ++i) {
    const int64_t groups = draws.Between(1, 3);
    CheckConv({draws.Between(1, 2), groups * draws.Between(1, 18), groups * draws.Between(1, 18),
               groups, draws.AnyAxis(3), draws.AnyAxis(3)},
              {kOneDnn});
  }
}

TEST(OneDnn, ComputesEveryFormOfMatMul) {
  for (int form = 0; form < 4; ++form) {
    const MatMulGeometry p = {3, 13, 37, 21, form / 2 == 1, form % 2 == 1};
    CheckOneDnn(MakeProblem(p), [&](int threads) { return MakeOneDnnMatMul(p, threads); });
  }
}

TEST(OneDnn, ReportsAnImpossibleGeometry) {
  const ConvGeometry conv = {1, 3, 4, 2, Axis(5, 3, 1, 1, 1), Axis(5, 3, 1, 1, 1)};
  EXPECT_ERROR(MakeConvKernel(ConvPass::kForward, conv, 1), "oneDNN");
}

TEST(Patches, ComputeAnyUngroupedConvolution) {
  Draws draws;
  for (int i = 0; i < 40; ++i) {
    const int64_t max_stride = i % 2 == 0 ? 1 : 4;
    const ConvGeometry conv = {draws.Between(1, 3),       draws.Between(1, 7),
                               draws.Between(1, 21),      1,
                               draws.AnyAxis(max_stride), draws.AnyAxis(max_stride)};
    CheckConv(conv, {kInputPatches});
    if (max_stride == 1) CheckConv(conv, {kOutputPatches});
  }
}

TEST(Patches, ComputeThinLayersInSeveralBands) {
  CheckConv(Square(13, 1, 64, 28, 4, 2), {kInputPatches});
  CheckConv({1, 3, 19, 1, Axis(151, 4, 2, 1, 1), Axis(131, 4, 2, 1, 1)}, {kInputPatches});
  CheckConv({2, 5, 3, 1, Axis(37, 3, 1, 1, 1), Axis(131, 3, 1, 1, 1)}, {kOutputPatches});
  CheckConv({1, 2, 2, 1, Axis(30, 2, 1, 9, 7), Axis(300, 1, 1, 0, 0)},
            {kInputPatches, kOutputPatches});
}

TEST(Unfolded, ComputesAnyUngroupedConvolution) {
  CheckConv(Square(5, 40, 33, 1, 3, 1), {kUnfolded});
  CheckConv(Square(3, 17, 70, 2, 3, 2), {kUnfolded});
  Draws draws;
  for (int i = 0; i < 10; ++i) {
    CheckConv({draws.Between(1, 3), draws.Between(1, 19), draws.Between(1, 21), 1, draws.AnyAxis(3),
               draws.AnyAxis(3)},
              {kUnfolded});
  }
}

// Which sizes oneDNN has no tuned code for depends on the processor.
TEST(Unfolded, StandsInForOneDnnsPlainLoops) {
  for (const ConvGeometry& conv : {Square(4, 96, 96, 1, 3, 1), Square(4, 96, 96, 2, 3, 2)}) {
    for (ConvPass pass : kPasses) {
      const Problem problem = MakeProblem(pass, conv);
      const auto make = [&](int threads) { return MakeConvKernel(pass, conv, threads); };
      if (OneDnnHasOnlyPlainLoops(pass, conv)) {
        CheckOwnKernel(problem, kDirectBound, make);
      } else if (pass == ConvPass::kFilterGrad) {
        CheckOneDnn(problem, make);
      }
    }
  }
}

TEST(Pointwise, ComputesOneByOneConvolutions) {
  CheckConv(Square(3, 21, 70, 9, 1, 1), {kPointwise});
  CheckConv(Square(2, 40, 1, 5, 1, 1), {kPointwise});
}

const std::vector<ConvAlgorithm> kWinograds = {kWinograd4, kWinograd5, kWinograd6, kWinograd7,
                                               kWinograd8};

TEST(Winograd, ComputesAnyPaddingAndStride) {
  Draws draws;
  for (int i = 0; i < 30; ++i) {
    const int64_t taps = 2 + i % 2, down = 1 + i % 3, across = draws.Between(1, 2);
    const int64_t height = taps * down - draws.Between(0, down - 1);
    const int64_t width = draws.Between(1, taps * across);
    CheckConv({draws.Between(1, 3), 16 * draws.Between(1, 2), 16 * draws.Between(1, 2), 1,
               draws.AnyAxis(height, down, 1), draws.AnyAxis(width, across, 1)},
              {kWinograds[i % 5]});
  }
}

TEST(Winograd, ComputesSeveralPanels) {
  CheckConv(Square(2, 80, 144, 14, 4, 2), kWinograds);
  CheckConv(Square(1, 144, 80, 9, 3, 1), kWinograds);
}

TEST(Winograd, ComputesSeveralBlocks) {
  CheckConv(Square(1, 16, 16, 77, 4, 2), {kWinograd4});
  CheckConv(Square(151, 16, 16, 6, 4, 2), {kWinograd5});
  CheckConv(Square(3, 16, 16, 41, 3, 1), {kWinograd6});
}

TEST(Winograd, GivesTheSameBitsHoweverThreadsCutTheWork) {
  for (const ConvGeometry& conv : {Square(5, 64, 80, 24, 3, 1), Square(9, 48, 64, 24, 4, 2)}) {
    for (ConvPass pass : kPasses) {
      const Problem problem = MakeProblem(pass, conv);
      const auto run = [&](int threads) {
        const auto kernel = Must(MakeConvKernel(kWinograd5, pass, conv, threads));
        return RunGuarded(*kernel, problem, threads).values;
      };
      const std::vector<float> alone = run(1);
      EXPECT_LT(RelativeError(alone, problem), Bound(kWinograd5));
      for (int threads : {2, 8, 23}) EXPECT_TRUE(run(threads) == alone) << threads << " threads";
    }
  }
}

TEST(Depthwise, ComputesAnyWindow) {
  Draws draws;
  for (int i = 0; i < 30; ++i) {
    const int64_t channels = draws.Between(2, 40);
    CheckConv(
        {draws.Between(1, 3), channels, channels, channels, draws.AnyAxis(3), draws.AnyAxis(3)},
        {kDepthwise});
  }
  const ConvAxis cropped = {23, 5, 3, 2, 1, -2};
  CheckConv({2, 5, 5, 5, cropped, Axis(4, 3, 1, 1, 1)}, {kDepthwise});
  CheckConv({3, 48, 48, 48, Axis(41, 3, 1, 1, 1), Axis(39, 3, 1, 1, 1)}, {kDepthwise});
}

TEST(Algorithms, TheChosenOneIsRightAtEverySize) {
  const ConvAxis cropped = {23, 5, 3, 2, 1, -2};
  for (const ConvGeometry& conv :
       {Square(2, 3, 5, 9, 3, 1), Square(2, 40, 2, 9, 4, 1), Square(2, 9, 7, 5, 1, 1),
        Square(3, 64, 96, 14, 4, 2), Square(1, 90, 91, 6, 3, 1),
        ConvGeometry{1, 90, 91, 1, cropped, Axis(4, 3, 1, 1, 1)}}) {
    CheckConv(conv, {ChooseConvAlgorithm(conv)});
  }
  CheckConv({2, 16, 16, 1, cropped, cropped}, {kInputPatches, kWinograd5});
  CheckConv({2, 16, 16, 1, {17, 6, 3, 1, 1, -2}, {20, 4, 2, 1, 1, 1}},
            {kOutputPatches, kWinograd6});
}

TEST(Algorithms, RefuseWhatTheyCannotCompute) {
  const auto make = [](ConvAlgorithm algorithm, const ConvGeometry& conv) {
    return MakeConvKernel(algorithm, ConvPass::kForward, conv, 1);
  };
  EXPECT_ERROR(make(kWinograd6, Square(1, 16, 17, 8, 3, 1)), "does not apply");
  EXPECT_ERROR(make(kWinograd6, Square(1, 16, 16, 8, 5, 1)), "does not apply");
  EXPECT_ERROR(make(kPointwise, Square(1, 16, 16, 8, 1, 2)), "does not apply");
  EXPECT_ERROR(make(kOutputPatches, Square(1, 16, 3, 8, 3, 2)), "does not apply");
}

TEST(Algorithms, UsualLayersNeedNoAllocation) {
  for (int64_t batch : {4, 64}) {
    for (const ConvGeometry& conv :
         {Square(batch, 1, 64, 28, 4, 2), Square(batch, 64, 128, 14, 4, 2),
          Square(batch, 3, 64, 64, 4, 2), Square(batch, 256, 512, 12, 4, 2),
          Square(batch, 64, 64, 24, 3, 1), Square(batch, 64, 3, 96, 3, 1),
          Square(batch, 4, 6, 8, 5, 2)}) {
      EXPECT_NE(ChooseConvAlgorithm(conv), kOneDnn) << Describe(ConvPass::kForward, conv);
    }
  }
}

// At these sizes oneDNN, told of the threads, would share each sum among them.
TEST(Algorithms, GiveTheSameBitsOnAnyNumberOfThreads) {
  const auto check = [](const Problem& problem, Make make) {
    const std::vector<float> alone = RunGuarded(*Must(make(1)), problem, 1).values;
    for (int threads : {2, 6, 32}) {
      EXPECT_TRUE(RunGuarded(*Must(make(threads)), problem, threads).values == alone) << threads;
    }
  };
  const ConvAxis axis = Axis(16, 3, 1, 1, 1);
  for (ConvPass pass : kPasses) {
    const ConvGeometry conv = {16, 24, 40, 2, axis, axis};
    check(MakeProblem(pass, conv),
          [&](int threads) { return MakeConvKernel(pass, conv, threads); });
  }
  for (const MatMulGeometry& p :
       {MatMulGeometry{1, 384, 256, 4096, true}, {1, 512, 512, 1024, true}}) {
    Problem problem = {MakeProblem(MatMulGeometry{1, p.m, 1, p.k}).first,
                       MakeProblem(MatMulGeometry{1, 1, p.n, p.k}).second,
                       std::vector<double>(p.m * p.n)};
    check(problem, [&](int threads) { return MakeMatMulKernel(p, threads); });
  }
}

TEST(MatMul, ComputesEveryForm) {
  std::vector<MatMulGeometry> products = {{1, 1, 1, 1},     {2, 37, 1, 301},   {2, 1, 37, 301},
                                          {2, 33, 130, 1},  {1, 5, 1, 3},      {1, 1, 70, 5},
                                          {1, 9, 1, 7001},  {1, 203, 531, 9},  {1, 32, 256, 200},
                                          {1, 400, 10, 99}, {2, 101, 67, 301}, {1, 197, 290, 270}};
  Draws draws;
  for (int i = 0; i < 20; ++i) {
    products.push_back(
        {draws.Between(1, 3), draws.Between(1, 30), draws.Between(1, 90), draws.Between(1, 120)});
  }
  for (MatMulGeometry& p : products) {
    for (int form = 0; form < 4; ++form) {
      SCOPED_TRACE(absl::StrCat(p.batch, " x ", p.m, " x ", p.n, " x ", p.k, ", form ", form));
      p.transpose_a = form / 2 == 1;
      p.transpose_b = form % 2 == 1;
      const Problem problem = MakeProblem(p);
      CheckOwnKernel(problem, kDirectBound,
                     [&](int threads) { return MakeMatMulKernel(p, threads); });
    }
  }
}

TEST(MatMul, ARowHasTheSameBitsInAnyBatchAndWithPackedWeights) {
  for (const bool transposed : {false, true}) {
    const auto first_row = [&](int64_t rows, bool shares_weights) {
      const MatMulGeometry p = {1, rows, 150, 300, false, transposed};
      Problem problem = MakeProblem(MatMulGeometry{1, 120, p.n, p.k, false, transposed});
      problem = {problem.first, problem.second, std::vector<double>(rows * p.n)};
      std::vector<float> values =
          RunGuarded(*Must(MakeMatMulKernel(p, 2, shares_weights)), problem, 2).values;
      values.resize(p.n);
      return values;
    };
    EXPECT_EQ(first_row(7, false), first_row(120, false));
    EXPECT_EQ(first_row(7, true), first_row(120, false));
  }
}

class BFloat16 : public testing::Test {
  void SetUp() override {
    if (!HasBFloat16()) GTEST_SKIP() << "The processor lacks AVX512-BF16.";
  }
};

constexpr double kDirectBFloat16Bound = 0.015;

TEST_F(BFloat16, ASmallProductIsThatOfTheRoundedOperands) {
  const auto round = [](float value) { return double{FromBFloat16(ToBFloat16(value))}; };
  Draws draws;
  for (int i = 0; i < 100; ++i) {
    const bool transposed = i % 2 == 1, add = i % 3 == 0;
    const int64_t rows = draws.Between(1, kMaxBFloat16Rows), length = 16 * draws.Between(1, 4);
    const int64_t m = transposed ? length : rows, k = transposed ? rows : length;
    const int64_t n = 16 * draws.Between(1, 4);
    Problem p = MakeProblem(MatMulGeometry{1, m, n, k, transposed});
    for (int64_t at = 0; at < m * n; ++at) {
      p.expected[at] = add ? 1 : 0;
      for (int64_t step = 0; step < k; ++step) {
        p.expected[at] += round(p.first[transposed ? step * m + at / n : at / n * k + step]) *
                          round(p.second[step * n + at % n]);
      }
    }
    std::vector<float> c(m * n, 1);
    GemmInBFloat16(
        {m, n, k, p.first.data(), length, transposed, p.second.data(), n, c.data(), n, add});
    EXPECT_LT(RelativeError(c, p), kDirectBound) << m << " x " << n << " x " << k;
  }
}

TEST_F(BFloat16, WinogradHoldsItsBounds) {
  for (const ConvGeometry& conv :
       {Square(3, 80, 48, 14, 4, 2), Square(1, 48, 80, 9, 3, 1), Square(3, 16, 16, 41, 3, 1)}) {
    for (ConvPass pass : kPasses) {
      SCOPED_TRACE(Describe(pass, conv));
      const Problem problem = MakeProblem(pass, conv);
      for (int points : {4, 5}) {
        CheckOwnKernel(problem, points == 4 ? 0.03 : 0.06, [&](int threads) {
          return MakeWinogradConv(pass, conv, points, threads, Storage::kBFloat16);
        });
      }
    }
  }
}

TEST_F(BFloat16, TheChosenKernelsRoundAndHoldTheirBounds) {
  const auto check = [](const std::unique_ptr<Kernel>& kernel, const Problem& problem,
                        double bound) {
    ASSERT_NE(kernel, nullptr);
    const double error = RelativeError(RunGuarded(*kernel, problem, 3, 1).values, problem);
    EXPECT_LT(error, bound);
    EXPECT_GT(error, 1e-3);
  };
  for (ConvPass pass : kPasses) {
    for (const auto& [conv, bound] : {std::pair{Square(3, 33, 47, 13, 5, 1), kDirectBFloat16Bound},
                                      {Square(9, 64, 128, 16, 4, 2), 0.06}}) {
      SCOPED_TRACE(Describe(pass, conv));
      check(MakeBFloat16Conv(pass, conv, 3), MakeProblem(pass, conv), bound);
    }
  }
  for (int form = 0; form < 4; ++form) {
    const MatMulGeometry p = {2, 261, 259, 257, form / 2 == 1, form % 2 == 1};
    check(MakeBFloat16MatMul(p, 3), MakeProblem(p), kDirectBFloat16Bound);
  }
}

}  // namespace
}  // namespace belfry::internal::cpu
