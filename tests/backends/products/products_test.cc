#include "belfry/backends/cpu/products/products.h"
#include "belfry/tests/backends/products/harness.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry::internal::cpu {
namespace {

TEST(Products, ConvolutionsMatchPlainLoops) {
  const ConvGeometry cases[] = {
      {2, 5, 7, 1, {9, 9, 3, 1, 1, 1}, {6, 6, 3, 1, 1, 1}},
      {2, 32, 48, 1, {14, 7, 4, 2, 1, 1}, {7, 4, 4, 2, 1, 1}},
      {2, 6, 9, 3, {9, 5, 3, 1, 2, 0}, {8, 4, 2, 2, 1, 0}},
      {1, 8, 8, 8, {9, 9, 3, 1, 1, 2}, {8, 8, 3, 1, 1, 0}},
      {3, 17, 16, 1, {12, 4, 1, 3, 1, 0}, {11, 3, 2, 4, 1, 0}},
      {1, 16, 16, 1, {3, 8, 2, 1, 1, 3}, {1, 1, 5, 1, 1, 2}},
  };
  for (const ConvGeometry& conv : cases) {
    for (ConvPass pass : {ConvPass::kForward, ConvPass::kInputGrad, ConvPass::kFilterGrad}) {
      const Problem problem = MakeProblem(pass, conv);
      for (int threads : {1, 3}) {
        const auto kernel = Must(MakeConvKernel(pass, conv, threads));
        EXPECT_LT(RelativeError(RunGuarded(*kernel, problem, threads, 33).values, problem), 5e-6)
            << &conv - cases << " " << static_cast<int>(pass);
      }
    }
  }
}

TEST(Products, MatMulsMatchPlainLoops) {
  for (int form = 0; form < 4; ++form) {
    const MatMulGeometry product = {3, 13, 37, 21, form / 2 == 1, form % 2 == 1};
    const Problem problem = MakeProblem(product);
    for (int threads : {1, 3}) {
      const auto kernel = Must(MakeMatMulKernel(product, threads));
      EXPECT_LT(RelativeError(RunGuarded(*kernel, problem, threads, 33).values, problem), 5e-6);
    }
  }
}

}  // namespace
}  // namespace belfry::internal::cpu
