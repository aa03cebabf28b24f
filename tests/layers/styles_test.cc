// What the comparison of the StyleGAN2 example with PyTorch does not reach.
#include "belfry/layers/adaptive_augmentation.h"
#include "belfry/layers/styles.h"
#include "belfry/ops/shape_ops.h"
#include "layer_test.h"

namespace belfry {
namespace {

using StylesTest = LayerTest;

TEST_F(StylesTest, AugmentationLeavesPicturesAloneAtZeroAndChangesThemAtOne) {
  const Tensor pictures = RandomTensor({32, 8, 8, 3}, 1);
  const Output probability = Placeholder("p", kF32, {});
  const auto changed_at = [&](double p, const AugmentationKinds& kinds) {
    const Output augmented = Constant(pictures) | RandomAugmentation(32, probability, kinds);
    const Tensor got = Must(session.Run({{augmented}, {}, {{probability, Tensor::Scalar(p)}}}))[0];
    int changed = 0;
    for (int i = 0; i < 32; ++i)
      changed += Close(got.Rows(i, 1), pictures.Rows(i, 1), 1e-5) ? 0 : 1;
    return changed;
  };
  EXPECT_EQ(changed_at(0, {}), 0);
  EXPECT_EQ(changed_at(1, {false, true, false}), 32);
  EXPECT_EQ(changed_at(1, {false, false, true}), 32);
  EXPECT_GT(changed_at(1, {true, false, false}), 24);
}

TEST_F(StylesTest, TruncationMovesStylesTowardsTheirMeanOutsideTraining) {
  const TowerContext tower({.name = "inference", .training = false});
  const Output truncated = Given({1, 2}, {3, 5}) | Truncation("t", Constant(0.25));
  Store("t/mean", {1, -3});
  EXPECT_THAT(Eval(truncated), AreNear({1.5, -1}));
}

}  // namespace
}  // namespace belfry
