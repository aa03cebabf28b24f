#include <cmath>

#include "belfry/layers/embedding.h"
#include "belfry/layers/initializers.h"
#include "belfry/layers/layer.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/pointwise.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/layers/layer_test.h"

namespace belfry {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

using LinearTest = LayerTest;

TEST_F(LinearTest, VariablesAndShapes) {
  const Output x = Placeholder("x", kF32, {kAny, 9, 8, 4});
  EXPECT_EQ((x | Conv2D("a", 6)).shape(), Shape({kAny, 9, 8, 6}));
  EXPECT_EQ((x | Conv2D("b", 6, {.kernel = Size2D(1, 5), .stride = 2, .groups = 2})).shape(),
            Shape({kAny, 5, 4, 6}));
  EXPECT_EQ((x | Conv2D("c", 1, {.padding = kValid, .dilation = 2, .bias = false})).shape(),
            Shape({kAny, 5, 4, 1}));
  EXPECT_EQ((x | Conv2DTranspose("d", 3, {.kernel = 4, .stride = 2})).shape(),
            Shape({kAny, 18, 16, 3}));
  EXPECT_EQ((x | FullyConnected("e", 7)).shape(), Shape({kAny, 7}));
  EXPECT_THAT(Variables(), ElementsAre("a/W [3, 3, 4, 6]", "a/b [6]", "b/W [1, 5, 2, 6]", "b/b [6]",
                                       "c/W [3, 3, 4, 1]", "d/W [4, 4, 3, 4]", "d/b [3]",
                                       "e/W [288, 7]", "e/b [7]"));
  EXPECT_THAT(Stored("a/b"), Each(0));
  EXPECT_OK(graph.FindOutput("a/output"));
}

TEST_F(LinearTest, SamePaddingPutsTheOddPixelAtTheBottomAndRight) {
  const Output y = Given({1, 2, 2, 1}, {1, 2, 3, 4}) |
                   Conv2D("conv", 1, {.kernel = 2, .bias_init = ConstantInit(0.5)});
  Store("conv/W", {1, 10, 100, 1000});
  EXPECT_THAT(Eval(y), ElementsAre(4321.5, 402.5, 43.5, 4.5));
}

TEST_F(LinearTest, GroupsSeeOnlyTheirOwnChannels) {
  const Output y =
      Given({1, 1, 1, 4}, {1, 2, 3, 4}) | Conv2D("conv", 2, {.kernel = 1, .groups = 2});
  Store("conv/W", {1, 100, 10, 1000});
  EXPECT_THAT(Eval(y), ElementsAre(21, 4300));
}

TEST_F(LinearTest, TransposedConvolutionIsTheGradientOfTheConvolution) {
  const std::vector<ConvOptions> cases = {
      {.kernel = 4, .stride = 2},
      {.kernel = 5, .stride = 2},
      {.kernel = 1, .stride = 3},
      {.kernel = Size2D(3, 2), .stride = Size2D(1, 2), .padding = kValid},
      {.kernel = 3, .stride = 2, .padding = Padding::Around(1), .dilation = 2, .groups = 2}};
  for (size_t i = 0; i < cases.size(); ++i) {
    const VariableScope own(absl::StrCat("case", i), Reuse::kIfExists);
    const ArgScope<ConvOptions> unbiased({.bias = false});
    const Output small = Constant(RandomTensor({2, 3, 4, 6}, i));
    const Output large = small | Conv2DTranspose("conv", 4, cases[i]);
    const Output x = ZerosLike(large);
    const Output gradient = Gradient((x | Conv2D("conv", 6, cases[i])) * small, x);
    EXPECT_THAT(Eval(large), AreNear(Eval(gradient), 1e-5)) << "case " << i;
  }
}

TEST_F(LinearTest, ConvolutionsTakeImagesOfAnySize) {
  const Output x = Placeholder("x", kF32, {kAny, kAny, kAny, 1});
  const Output y = x | Conv2D("down", 2, {.stride = 2}) | Conv2DTranspose("up", 1, {.stride = 2});
  for (const int64_t side : {1, 2, 7}) {
    const Tensor images = RandomTensor({1, side, 4, 1}, 1);
    EXPECT_EQ(Must(session.Run({{y}, {}, {{x, images}}}))[0].shape(),
              Shape({1, side + side % 2, 4, 1}));
  }
}

TEST_F(LinearTest, FullyConnectedFlattensInRowMajorOrder) {
  const Output y = Given({1, 2, 2}, {1, 2, 3, 4}) | FullyConnected("fc", 2);
  Store("fc/W", {1, 0, 10, 0, 100, 0, 1000, -1});
  Store("fc/b", {0.5, 0.25});
  EXPECT_THAT(Eval(y), ElementsAre(4321.5, -3.75));
}

TEST_F(LinearTest, AnEmptyBatchGivesNothingAndAZeroGradient) {
  const Output x = Placeholder("x", kF32, {kAny, 2, 2, 1});
  const Output y = x | Conv2D("conv", 2) | FullyConnected("fc", 3);
  const std::vector<Feed> nothing = {{x, Tensor(kF32, {0, 2, 2, 1})}};
  EXPECT_THAT(Eval(y, nothing), testing::IsEmpty());
  EXPECT_THAT(Eval(Gradient(y, Find("conv/W")), nothing), AreNear(std::vector(18, 0.0), 0));
}

TEST_F(LinearTest, VariablesTakeTheInputsDType) {
  Placeholder("x", kF64, {kAny, 2, 2, 1}) | Conv2D("conv", 2) | PReLU("p") | FullyConnected("f", 1);
  for (const Variable& variable : graph.variables()) EXPECT_EQ(variable.dtype(), kF64);
}

TEST_F(LinearTest, BadSizesNameTheUsersLine) {
  const Output x = Placeholder("x", kF32, {kAny, kAny, 4, 3});
  EXPECT_GRAPH_ERROR(x | Conv2D("a", 0), Line() + ": a layer's sizes must be known and positive");
  EXPECT_GRAPH_ERROR(x | Conv2D("b", 4, {.groups = 2}), "cannot be divided into 2 groups");
  EXPECT_GRAPH_ERROR(x | Conv2D("c", 4, {.kernel = 0}), "must be known and positive");
  EXPECT_GRAPH_ERROR(x | Conv2D("d", 4, {.stride = 0}), Line());
  EXPECT_GRAPH_ERROR(x | Conv2DTranspose("e", 4, {.stride = 0}), Line());
  EXPECT_GRAPH_ERROR(x | Conv2D("f", 4, {.kernel = 5, .padding = kValid}), Line());
  EXPECT_GRAPH_ERROR(x | FullyConnected("g", 4), Line());
  EXPECT_GRAPH_ERROR(x | Conv2D("", 4), "a layer needs a name");
  EXPECT_GRAPH_ERROR(Given({2}, {1, 2}) | FullyConnected("h", 1), "at least 2 axes");
  EXPECT_GRAPH_ERROR(Cast(x, kI32) | Conv2D("i", 1), "needs floats");
}

TEST_F(LinearTest, ADuplicateNamesBothLines) {
  const Output x = Given({1, 1}, {1});
  const Output y = x | FullyConnected("fc", 2);
  const std::string error = ErrorOf([&] { y | FullyConnected("fc", 2); });
  EXPECT_THAT(error, testing::StartsWith(Line(-1)));
  EXPECT_THAT(error, HasSubstr("created at " + Line(-3)));
}

using ArgScopeTest = LayerTest;

TEST_F(ArgScopeTest, TheCallBeatsTheInnerScopeWhichBeatsTheOuter) {
  const Output x = Placeholder("x", kF32, {1, 8, 8, 1});
  const Layer made_outside = Conv2D("applied_inside", 1);
  {
    const ArgScope<ConvOptions> outer({.kernel = 5, .stride = 2, .bias = false});
    {
      const ArgScope<ConvOptions> inner({.kernel = 4});
      EXPECT_EQ((x | Conv2D("inner", 1)).shape()[1], 4);
      x | Conv2D("call", 1, {.kernel = 2, .bias = true});
      x | FullyConnected("other_kind", 1);
    }
    x | made_outside;
  }
  EXPECT_EQ((x | Conv2D("after", 1)).shape()[1], 8);
  EXPECT_THAT(Variables(),
              ElementsAre("inner/W [4, 4, 1, 1]", "call/W [2, 2, 1, 1]", "call/b [1]",
                          "other_kind/W [64, 1]", "other_kind/b [1]",
                          "applied_inside/W [5, 5, 1, 1]", "after/W [3, 3, 1, 1]", "after/b [1]"));
}

using ShapeLogTest = LayerTest;

TEST_F(ShapeLogTest, EachLayerIsLoggedOnce) {
  const Layer doubled = ScopedLayer("own", [](const Output& x) { return x * 2; });
  for (int index = 0; index < 2; ++index) {
    const TowerContext tower({absl::StrCat("tower", index), true, index, 2,
                              index == 0 ? TowerVariables::kCreate : TowerVariables::kShare});
    const Output x = Placeholder("x", kF32, {kAny, 4, 4, 1});
    for (int application = 0; application < 2; ++application) {
      const VariableScope net("net", Reuse::kOnReentry);
      x | Conv2D("conv", 2, {.stride = 2}) | FullyConnected("fc", 3) | doubled;
    }
  }
  EXPECT_THAT(log, ElementsAre("net/conv: [?, 4, 4, 1] -> [?, 2, 2, 2]",
                               "net/fc: [?, 2, 2, 2] -> [?, 3]", "net/own: [?, 3] -> [?, 3]"));
}

using EmbeddingTest = LayerTest;

TEST_F(EmbeddingTest, PicksRowsAndAddsUpTheirGradients) {
  const Output y = Constant(Tensor::Of<int32_t>({1, 3}, {2, 0, 2})) | Embedding("words", 3, 2);
  EXPECT_THAT(Variables(), ElementsAre("words/W [3, 2]"));
  EXPECT_EQ(y.shape(), Shape({1, 3, 2}));
  Store("words/W", {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(Eval(y), ElementsAre(5, 6, 1, 2, 5, 6));
  EXPECT_THAT(Eval(Gradient(y, Find("words/W"))), ElementsAre(1, 1, 0, 0, 2, 2));
}

TEST_F(EmbeddingTest, BadInputNamesTheUsersLine) {
  const Output labels = Placeholder("labels", kI32, {kAny});
  const Output y = labels | Embedding("classes", 3, 2);
  for (const int32_t label : {3, -1}) {
    EXPECT_ERROR(session.Run({{y}, {}, {{labels, Tensor::Of<int32_t>({1}, {label})}}}), Line(-2));
  }
  EXPECT_GRAPH_ERROR(labels | Embedding("a", 0, 2), "must be positive");
  EXPECT_GRAPH_ERROR(y | Embedding("b", 3, 2), Line() + ": an embedding takes integers");
}

using PointwiseTest = LayerTest;

TEST_F(PointwiseTest, PReLUHasOneSlope) {
  const Output y = Given({4}, {-2000, -1000, 0, 3}) | PReLU("prelu");
  EXPECT_THAT(Variables(), ElementsAre("prelu/alpha []"));
  EXPECT_THAT(Eval(y), AreNear({-2, -1, 0, 3}));
  EXPECT_THAT(Eval(Gradient(y, Find("prelu/alpha"))), ElementsAre(-3000));
}

TEST_F(PointwiseTest, DropoutKeepsTheMeanAndMasksTheGradientAlike) {
  const TowerContext tower({"tower0"});
  const Output x = Fill({10000}, 1);
  const Output y = x | Dropout(0.75);
  const std::vector<Tensor> results = Must(session.Run({{y, Gradient(y, x), Mean(y)}}));
  EXPECT_THAT(ValuesOf(results[0]), Each(testing::AnyOf(0, 4)));
  EXPECT_TRUE(results[0].SameBits(results[1]));
  EXPECT_NEAR(results[2].At(0), 1, 4 * std::sqrt(3.0 / 10000));
  EXPECT_NE(Eval(y), ValuesOf(results[0]));
}

TEST_F(PointwiseTest, DropoutFollowsTheTowerUnlessTold) {
  const Output x = Fill({100}, 1);
  EXPECT_GRAPH_ERROR(x | Dropout(0.5), "must know whether this is training");
  EXPECT_GRAPH_ERROR(x | Dropout(1), Line() + ": Dropout's rate");
  const TowerContext tower({"inference", false});
  EXPECT_THAT(Eval(x | Dropout(0.5)), Each(1));
  EXPECT_THAT(Eval(x | Dropout(0.5, {.training = true})), testing::Contains(0));
}

struct Statistics {
  explicit Statistics(const std::vector<double>& values) {
    const auto count = static_cast<double>(values.size());
    for (const double value : values) mean += value / count;
    for (const double value : values) {
      variance += (value - mean) * (value - mean) / count;
      reach = std::max(reach, std::abs(value - mean));
    }
  }

  double mean = 0;
  double variance = 0;
  double reach = 0;
};

using InitializerTest = LayerTest;

// With 28,800 draws, 4 standard errors are 2.4% of the deviation and 3.4% of the variance.
TEST_F(InitializerTest, DrawsHaveTheStatedMoments) {
  struct Row {
    Initializer initializer;
    double mean;
    double variance;
    bool uniform = false;
  };
  const double fan_in = 9 * 40;
  const double fan_out = 9 * 80;
  const std::vector<Row> rows = {{NormalInit(0.5, 3), 3, 0.25},
                                 {TruncatedNormalInit(2, 1), 1, 4 * 0.7737},
                                 {UniformInit(-1, 5), 2, 3, true},
                                 {HeNormalInit(), 0, 2 / fan_in},
                                 {HeUniformInit(), 0, 2 / fan_in, true},
                                 {GlorotNormalInit(), 0, 2 / (fan_in + fan_out)},
                                 {GlorotUniformInit(), 0, 2 / (fan_in + fan_out), true}};
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    const Statistics drawn(
        Stored(GetVariable(absl::StrCat("w", i), {3, 3, 40, 80}, {row.initializer}).name()));
    const double deviation = std::sqrt(row.variance);
    EXPECT_NEAR(drawn.mean, row.mean, 0.024 * deviation) << "row " << i;
    EXPECT_NEAR(drawn.variance / row.variance, 1, 0.034) << "row " << i;
    EXPECT_EQ(drawn.reach < 1.8 * deviation, row.uniform) << "row " << i;
  }
  EXPECT_THAT(Stored("w1"), Each(testing::DoubleNear(1, 4)));
}

TEST_F(InitializerTest, LayersStartAsStatedAndDifferently) {
  const Output x = Placeholder("x", kF32, {1, 1, 1, 200});
  x | Conv2D("conv", 16) | FullyConnected("a", 2000);
  x | Conv2D("twin", 16);
  Placeholder("labels", kI32, {1}) | Embedding("table", 200, 150);
  EXPECT_NEAR(Statistics(Stored("conv/W")).variance * 1800 / 2, 1, 0.034);
  EXPECT_NEAR(Statistics(Stored("a/W")).variance * 16 / 2, 1, 0.034);
  EXPECT_NEAR(Statistics(Stored("table/W")).variance, 1, 0.034);
  EXPECT_NE(Stored("conv/W"), Stored("twin/W"));
}

TEST_F(InitializerTest, OrthogonalWhetherTallOrWide) {
  for (const bool tall : {true, false}) {
    const std::string name = tall ? "tall" : "wide";
    GetVariable(name, tall ? Shape{2, 3, 4} : Shape{4, 6}, {OrthogonalInit(2)});
    const std::vector<double> w = Stored(name);
    for (int a = 0; a < 4; ++a) {
      for (int b = 0; b < 4; ++b) {
        double product = 0;
        for (int i = 0; i < 6; ++i) {
          product += tall ? w[i * 4 + a] * w[i * 4 + b] : w[a * 6 + i] * w[b * 6 + i];
        }
        EXPECT_NEAR(product, a == b ? 4 : 0, 1e-5) << name;
      }
    }
  }
  EXPECT_GRAPH_ERROR(GetVariable("vector", {3}, {OrthogonalInit()}), "two axes or more");
}

TEST_F(InitializerTest, FansOfDegenerateShapesAreFinite) {
  GetVariable("scalar", {}, {HeNormalInit()});
  GetVariable("empty", {0, 3}, {GlorotUniformInit()});
  EXPECT_TRUE(std::isfinite(Stored("scalar")[0]));
  EXPECT_THAT(Stored("empty"), testing::IsEmpty());
}

// At sizes for which an ordinary convolution takes Winograd's algorithm.
TEST_F(LayerTest, ACausalConvolutionSeesNothingOfLaterRows) {
  constexpr int64_t kSide = 24;
  constexpr int64_t kChannels = 64;
  constexpr int64_t kEarlier = 9;
  const Output x = Placeholder("x", kF32, {1, kSide, kSide, kChannels});
  const Output mask = Given({3, 3, 1, 1}, {1, 1, 1, 1, 0, 0, 0, 0, 0});
  const Layer masked = [&](const Output& images) {
    const RemapVariables getter([&](Variable, Output weight) { return weight * mask; });
    return images | Conv2D("masked", kChannels, {.bias = false});
  };
  const std::vector<Output> causal = {
      x | masked, x | Conv2D("padded", kChannels, {.padding = Padding{false, 2, 0, 1, 1}}),
      x | Pad({{0, 0}, {2, 0}, {1, 1}, {0, 0}}) |
          Conv2D("after_pad", kChannels, {.padding = kValid}),
      x | Conv2D("rows", kChannels, {.kernel = Size2D(1, 3)})};
  const Tensor first = RandomTensor(x.shape(), 1);
  Tensor second = first.Clone();
  for (float& value : second.values<float>().subspan(kEarlier * kSide * kChannels)) value *= 1e3F;
  for (const Output& y : causal) {
    const Output earlier = Slice(y, 1, 0, kEarlier);
    EXPECT_TRUE(Eval(earlier, {{x, first}}) == Eval(earlier, {{x, second}})) << y.name();
    const Output later_slopes = Slice(Gradient(Square(earlier), x), 1, kEarlier);
    EXPECT_EQ(Eval(Max(Abs(later_slopes)), {{x, first}})[0], 0) << y.name();
  }
}

}  // namespace
}  // namespace belfry
