// The layout, index, softmax and image ops: values computed by hand, tensors large enough to be
// shared among threads, and bad input.
#include <hwy/targets.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "belfry/backends/reference/interpreter.h"
#include "belfry/graph/graph_data.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/registry.h"
#include "belfry/ops/softmax_ops.h"
#include "belfry/ops/volume_ops.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

Output Values(Shape shape, const std::vector<float>& values) {
  return Constant(Floats(std::move(shape), values));
}

// 1, 2, 3 and so on.
Output Counting(const Shape& shape) {
  std::vector<float> values(shape.num_elements());
  std::iota(values.begin(), values.end(), 1);
  return Values(shape, values);
}

Output Indices(Shape shape, const std::vector<int32_t>& values) {
  return Constant(Tensor::Of(std::move(shape), values));
}

class ArrayOps : public GraphTest {
 protected:
  std::string Refusal(const Operation& target, std::vector<Feed> feeds) {
    return std::string(session.Run({{}, {target}, std::move(feeds)}).status().message());
  }
};

TEST_F(ArrayOps, JoinsAndCuts) {
  const Output x = Counting({2, 3});
  EXPECT_THAT(Eval(Concat({x, -Counting({2, 1})}, -1)), ElementsAre(1, 2, 3, -1, 4, 5, 6, -2));
  EXPECT_THAT(Eval(Split(x, 3, 1)[1]), ElementsAre(2, 5));
  EXPECT_THAT(Eval(Split(x, {1, 2}, 1)[1]), ElementsAre(2, 3, 5, 6));
  EXPECT_THAT(Eval(x | Slice(1, -2)), ElementsAre(2, 3, 5, 6));
  EXPECT_THAT(Eval(Slice(Counting({7}), 0, 1, -1, 2)), ElementsAre(2, 4, 6));
  EXPECT_THAT(Eval(Slice(x, 1, 1, kToTheEnd, kLargest)), ElementsAre(2, 5));
  EXPECT_THAT(Eval(Counting({2, 1}) | Tile({2, 2})), ElementsAre(1, 1, 2, 2, 1, 1, 2, 2));
  EXPECT_THAT(Eval(x | Transpose({-1, 0})), ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_F(ArrayOps, Pads) {
  const Output x = Counting({3});
  EXPECT_THAT(Eval(Pad(x, {{2, 1}})), ElementsAre(0, 0, 1, 2, 3, 0));
  EXPECT_THAT(Eval(Pad(x, {{2, 2}}, PadMode::kReflect)), ElementsAre(3, 2, 1, 2, 3, 2, 1));
  EXPECT_THAT(Eval(Pad(x, {{2, 3}}, PadMode::kSymmetric)), ElementsAre(2, 1, 1, 2, 3, 3, 2, 1));
  EXPECT_THAT(Eval(Pad(Counting({0}), {{1, 1}})), ElementsAre(0, 0));
}

TEST_F(ArrayOps, KeepsEveryBitOfLargeIntegers) {
  const Output x = Constant(Tensor::Of<int64_t>({2}, {kLargest - 1, kLargest}));
  const Output moved = Concat({Slice(x, 0, 0, 1), TopK(x, 1).values}, 0);
  const Tensor result = Must(session.Run({{moved}}))[0];
  EXPECT_THAT(result.values<int64_t>(), ElementsAre(kLargest - 1, kLargest));
}

TEST_F(ArrayOps, OrdersChannelsAsTensorFlowDoes) {
  const Output x = Counting({1, 1, 2, 8});
  const Output spread = x | DepthToSpace(2);
  EXPECT_EQ(spread.shape(), Shape({1, 2, 4, 2}));
  EXPECT_THAT(Eval(spread), ElementsAre(1, 2, 3, 4, 9, 10, 11, 12, 5, 6, 7, 8, 13, 14, 15, 16));
  EXPECT_EQ(Eval(spread | SpaceToDepth(2)), Eval(x));
}

TEST_F(ArrayOps, GathersAndAddsUpRepeatedGradients) {
  const Output table = Counting({3, 2});
  const Output rows = Gather(table, Indices({3}, {2, 0, 2}));
  EXPECT_THAT(Eval(rows), ElementsAre(5, 6, 1, 2, 5, 6));
  EXPECT_THAT(Eval(Gradient(rows, table)), ElementsAre(1, 1, 0, 0, 2, 2));
  EXPECT_THAT(Eval(Gather(table, Constant(1, kU8), 1)), ElementsAre(2, 4, 6));
  EXPECT_THAT(Eval(OneHot(Indices({2}, {2, 0}), 3, kI32)), ElementsAre(0, 0, 1, 1, 0, 0));
}

TEST_F(ArrayOps, RanksTiesByIndexAndNanFirst) {
  for (const DType dtype : {kF32, kF64}) {
    const Output x = Cast(Values({2, 4}, {1, 7, 7, 3, kInfinity, kNan, 2, kNan}), dtype);
    EXPECT_THAT(Eval(TopK(x, 3).indices), ElementsAre(1, 2, 3, 1, 3, 0));
    EXPECT_THAT(Eval(Slice(TopK(x, 3).values, 0, 0, 1)), ElementsAre(7, 7, 3));
    EXPECT_THAT(Eval(ArgMax(x)), ElementsAre(1, 1));
    EXPECT_THAT(Eval(ArgMax(x, 0)), ElementsAre(1, 1, 0, 1));
  }
}

TEST_F(ArrayOps, SoftmaxTakesLargeAndImpossibleLogits) {
  const Output logits = Values({2, 3}, {1e4, 1e4, -kInfinity, -1e4, 0, 1e4});
  EXPECT_THAT(Eval(logits | Softmax()), AreNear({0.5, 0.5, 0, 0, 0, 1}));
  const Output labels = Indices({2}, {1, 0});
  for (const Output& truth : {labels, OneHot(labels, 3)}) {
    const Output loss = SoftmaxCrossEntropy(logits, truth);
    EXPECT_THAT(Eval(loss), AreNear({std::log(2), 2e4}));
    EXPECT_THAT(Eval(Gradient(loss, logits)), AreNear({0.5, -0.5, 0, -1, 0, 1}));
  }
}

TEST_F(ArrayOps, PoolsOnlyRealPixels) {
  const Output x = -Counting({1, 3, 3, 1});
  EXPECT_THAT(Eval(x | MaxPool(2)), ElementsAre(-1));
  EXPECT_THAT(Eval(x | MaxPool(2, {.padding = kSame})), ElementsAre(-1, -3, -7, -9));
  EXPECT_THAT(Eval(x | AvgPool(2, {.padding = kSame})), AreNear({-3, -4.5, -7.5, -9}));
  EXPECT_THAT(Eval(x | AvgPool(3, {.stride = 2, .padding = kSame})), AreNear({-3, -4, -6, -7}));
  EXPECT_THAT(Eval(x | GlobalAvgPool), AreNear({-5}));
}

TEST_F(ArrayOps, MaxPoolsGradientsFollowTheFirstMaximum) {
  for (const DType dtype : {kF32, kF64}) {
    const Output x = Cast(Values({1, 2, 3, 1}, {0, 5, 5, 5, 5, 1}), dtype);
    const Output weights = Cast(Values({1, 1, 2, 1}, {1, 10}), dtype);
    const Output dx = Gradient(MaxPool(x, 2, {.stride = 1}) * weights, x);
    EXPECT_THAT(Eval(dx), ElementsAre(0, 11, 0, 0, 0, 0));
    EXPECT_THAT(Eval(Gradient(dx * Cast(Counting(x.shape()), dtype), weights)), ElementsAre(2, 2));
    EXPECT_TRUE(
        std::isnan(Eval(MaxPool(Cast(Values({1, 1, 3, 1}, {1, kNan, 2}), dtype), {1, 3}))[0]));
  }
}

TEST_F(ArrayOps, ResizesAboutPixelCentres) {
  const Output pair = Values({1, 1, 2, 1}, {0, 4});
  EXPECT_THAT(Eval(ResizeBilinear(pair, 2)), AreNear({0, 1, 3, 4, 0, 1, 3, 4}));
  EXPECT_THAT(Eval(ResizeNearest(pair, {1, 3})), ElementsAre(0, 4, 4));
  const Output square = Counting({1, 4, 4, 1});
  EXPECT_THAT(Eval(square | ResizeBilinear(0.5)), AreNear({3.5, 5.5, 11.5, 13.5}));
  EXPECT_THAT(Eval(square | ResizeNearest(0.5)), ElementsAre(6, 8, 14, 16));
}

TEST_F(ArrayOps, KnowsTheSizesThatNoFeedCanChange) {
  const Output x = Placeholder("x", kF32, {kAny, kAny, kAny, 8});
  EXPECT_EQ(Slice(x, 0, 2, 5).shape(), Shape({3, kAny, kAny, 8}));
  EXPECT_EQ(Slice(x, 1, -2).shape(), Shape({kAny, 2, kAny, 8}));
  EXPECT_EQ(Slice(x, 1, 1, -1).shape(), x.shape());
  EXPECT_EQ(ResizeBilinear(x, {4, 6}).shape(), Shape({kAny, 4, 6, 8}));
  EXPECT_EQ(Concat({x, Counting({1, 2, 3, 1})}, 3).shape(), Shape({1, 2, 3, 9}));
}

// The result and a gradient match the reference, with the same bits on one thread and on three.
void ExpectLikeTheReference(const Shape& shape, const Layer& layer) {
  Graph graph;
  const GraphScope scope(graph);
  const Output x = Placeholder("x", kF32, shape);
  const Output y = x | layer;
  const RunRequest request{{y, Gradient(Square(y), x)}, {}, {{x, RandomTensor(shape, 1)}}};
  const std::vector<Tensor> want = Must(internal::reference::Interpreter(graph).Run(request));
  const auto run = [&](int threads) {
    SessionOptions options = kChecked;
    options.threads_per_device = threads;
    return Must(NewSession(graph, options).Run(request));
  };
  const std::vector<Tensor> alone = run(1);
  const std::vector<Tensor> shared = run(3);
  for (size_t i = 0; i < want.size(); ++i) {
    EXPECT_TRUE(Close(alone[i], want[i], 2e-6)) << y.op() << " of " << shape.ToString();
    EXPECT_TRUE(shared[i].SameBits(alone[i])) << y.op() << " of " << shape.ToString();
  }
}

TEST(LargeArrays, MatchTheReferenceOnAnyNumberOfThreads) {
  const auto gather = [](int axis) -> Layer {
    return [axis](Input x) { return Gather(x, Indices({4}, {1, 0, 1, 1}), axis); };
  };
  for (const Layer& layer : std::vector<Layer>{
           [](Input x) { return Concat({x, Sin(x)}, 0); },
           [](Input x) { return Concat({x, Sin(x)}, 3); },
           [](Input x) { return TopK(x, 9).values; },
           Slice(0, 1),
           Pad({{1, 1}, {2, 0}, {0, 1}, {3, 0}}),
           Pad({{1, 0}, {2, 2}, {1, 1}, {0, 0}}, PadMode::kReflect),
           Transpose({0, 3, 1, 2}),
           Transpose({3, 2, 1, 0}),
           Transpose({0, 1, 2, 3}),
           DepthToSpace(2),
           gather(0),
           gather(2),
           MaxPool(2),
           MaxPool(1, {.stride = 4}),
           MaxPool(3, {.stride = 2, .padding = kSame}),
           AvgPool(3, {.stride = 2, .padding = kSame}),
           ResizeBilinear({20, 11}),
       }) {
    ExpectLikeTheReference({2, 13, 19, 76}, layer);
  }
}

TEST(LargeArrays, MaxPoolPicksTheSamePlacesOnEveryInstructionSet) {
  const Graph graph;
  const GraphScope scope(graph);
  const Shape shape = {2, 7, 9, 83};
  Tensor values = RandomTensor(shape, 1, -3, 3);
  for (float& value : values.values<float>()) value = value > 2.8 ? kNan : std::round(value);
  const Output x = Placeholder("x", kF32, shape);
  const Output y = x | MaxPool({3, 2}, {.stride = {2, 1}, .padding = kSame});
  const Output weights = Constant(RandomTensor(y.shape(), 2, 1, 99, kI32).Cast(kF32));
  const RunRequest request{{y, Gradient(y * weights, x)}, {}, {{x, values}}};
  const std::vector<Tensor> want = Must(internal::reference::Interpreter(graph).Run(request));
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const std::vector<Tensor> got = Must(NewSession(graph, kChecked).Run(request));
    EXPECT_TRUE(got[0].SameBits(want[0]) && got[1].SameBits(want[1])) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(LargeArrays, TransposeInAnyOrder) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    Shape shape;
    std::vector<int> order;
    for (int axis = 0; axis < trial % 7; ++axis) {
      const int64_t size = std::array{1, 2, 3, 9, 70}[random() % 5];
      shape.Append(shape.num_elements() * size > 20000 ? 1 : size);
      order.push_back(axis);
    }
    std::ranges::shuffle(order, random);
    ExpectLikeTheReference(shape, Transpose(order));
  }
}

TEST_F(ArrayOps, RefusesALabelOutOfRangeBeforeAnyUpdate) {
  const Variable w = GetVariable("w", {2, 10}, {ConstantInit(1)});
  const Output labels = Placeholder("labels", kI64, {kAny});
  const std::string line = Line(1);
  const Output loss = SoftmaxCrossEntropy(w, labels);
  const Operation update = Assign(w, w - Gradient(loss, w));
  for (const int64_t bad : {int64_t{10}, int64_t{-1}, kLargest}) {
    const std::vector<Feed> feeds = {{labels, Tensor::Of<int64_t>({2}, {3, bad})}};
    const auto names_all = AllOf(HasSubstr(line), HasSubstr(absl::StrCat("the label ", bad)),
                                 HasSubstr("[0, 10) at element 1"));
    EXPECT_THAT(session.Run({{loss}, {}, feeds}).status().message(), names_all);
    EXPECT_THAT(Refusal(update, feeds), names_all);
  }
  EXPECT_THAT(ValuesOf(Must(session.Get(w))), testing::Each(1));
  EXPECT_THAT(Refusal(update, {{labels, Tensor(kI64, {3})}}), HasSubstr("needs its label"));
}

TEST_F(ArrayOps, RefusesAnIndexOutOfRange) {
  const Output index = Placeholder("index", kI32, {});
  const auto refusal = [&](const Output& y) {
    return std::string(
        session.Run({{y}, {}, {{index, Tensor::Scalar(3, kI32)}}}).status().message());
  };
  for (const DType dtype : {kF32, kF64}) {
    const Output table = Cast(Counting({3, 2}), dtype);
    EXPECT_THAT(refusal(Gather(table, index)), HasSubstr("index 3 is outside the range [0, 3)"));
    EXPECT_THAT(refusal(Gradient(Gather(table, index), table)), HasSubstr("[0, 3)"));
  }
  EXPECT_THAT(refusal(OneHot(index, 2)), HasSubstr("[0, 2)"));
  EXPECT_THAT(refusal(Gather(Counting({0, 2}), index)), HasSubstr("[0, 0)"));
}

TEST_F(ArrayOps, RefusesBadArgumentsAtTheCallersLine) {
  const Output x = Counting({1, 3, 4, 2});
  const Output row = Counting({1, 4});
  EXPECT_GRAPH_ERROR(x | Slice(1, 0, 4), Line());
  EXPECT_GRAPH_ERROR(Slice(x, 1, 2, 1), "2:1 does not lie within axis 1, whose size is 3");
  EXPECT_GRAPH_ERROR(Slice(x, 1, 0, 1, 0), "step must be positive");
  EXPECT_GRAPH_ERROR(Concat({}, 0), "at least one part");
  EXPECT_GRAPH_ERROR(Concat({x, row}, 0), "f32[1, 4] cannot be joined");
  EXPECT_GRAPH_ERROR(Concat({x, Cast(x, kI32)}, 0), "cannot be joined");
  EXPECT_GRAPH_ERROR(Split(x, 2, 1), "does not split into 2 equal parts");
  EXPECT_GRAPH_ERROR(Split(x, {1, 1}, 1), "add up to 2");
  EXPECT_GRAPH_ERROR(Pad(x, {{1, 1}}), "needs 4 margins");
  EXPECT_GRAPH_ERROR(Pad(row, {{0, 0}, {-1, 0}}), "padding must be");
  EXPECT_GRAPH_ERROR(Pad(row, {{0, 0}, {4, 0}}, PadMode::kReflect), "too short to mirror 4");
  EXPECT_GRAPH_ERROR(Tile(row, {1, kLargest}), "2^40");
  EXPECT_GRAPH_ERROR(Transpose(row, {0, 0}), "each axis");
  EXPECT_GRAPH_ERROR(DepthToSpace(x, 2), "channels of [1, 3, 4, 2] must be divisible by 4");
  EXPECT_GRAPH_ERROR(SpaceToDepth(x, 2), "must be divisible by 2");
  EXPECT_GRAPH_ERROR(Gather(x, row), "must be an integer");
  EXPECT_GRAPH_ERROR(OneHot(Constant(0, kI32), 0), "positive depth");
  EXPECT_GRAPH_ERROR(TopK(row, 5), "the 5 largest");
  EXPECT_GRAPH_ERROR(SoftmaxCrossEntropy(row, Indices({1, 1}, {0})), "integers [1]");
  EXPECT_GRAPH_ERROR(SoftmaxCrossEntropy(row, Counting({1})), "a distribution f32[1, 4]");
  EXPECT_GRAPH_ERROR(MaxPool3D(Counting({1, 3, 3, 3, 1}), 2, {}, {.dilation = 2}), "no dilation");
  EXPECT_GRAPH_ERROR(MaxPool(x, 4), "does not fit the height 3");
  EXPECT_GRAPH_ERROR(MaxPool(x, 2, {.padding = Padding::Around(2)}), "from 0 to 1");
  EXPECT_GRAPH_ERROR(AvgPool(x, 2, {.padding = Padding::Around(-1)}), "negative");
  EXPECT_GRAPH_ERROR(AvgPool(row, 2), "[batch, height, width, channels]");
  EXPECT_GRAPH_ERROR(ResizeBilinear(Cast(x, kU8), 2), "it takes floats");
  EXPECT_GRAPH_ERROR(ResizeNearest(x, {0, 2}), "sizes from 1");
  EXPECT_GRAPH_ERROR(ResizeNearest(Placeholder("x", kF32, {1, kAny, 2, 1}), 1.5), "not whole");
}

TEST_F(ArrayOps, RefusesFeedsThatDoNotFit) {
  const Output x = Placeholder("x", kF32, {kAny, kAny, kAny, 1});
  const std::vector<Feed> feeds = {{x, Tensor(kF32, {3, 1, 1, 1})}};
  EXPECT_THAT(Refusal(Slice(x, 0, 0, 4), feeds), HasSubstr("does not lie within"));
  EXPECT_THAT(Refusal(Split(x, 2, 0)[0], feeds), HasSubstr("equal parts"));
  EXPECT_THAT(Refusal(SpaceToDepth(x, 2), feeds), HasSubstr("divisible"));
  EXPECT_THAT(Refusal(AvgPool(x, 2), feeds), HasSubstr("does not fit"));
}

// As a damaged file may have them: any node is refused, or computes what the reference does.
TEST_F(ArrayOps, SurvivesAnyIntegerInAnyAttribute) {
  const Output x = Counting({2, 4, 4, 4});
  for (const Output& y :
       {Concat({x, x}, 1), Split(x, 2, 1)[1], Slice(x, 1, 1, 3), Pad(x, {{}, {1, 1}, {}, {}}),
        Pad(x, {{}, {1, 1}, {}, {}}, PadMode::kReflect), Transpose(x, {1, 0, 2, 3}),
        DepthToSpace(x, 2), TopK(x, 2).values, MaxPool(x, 2), AvgPool(x, 2),
        ResizeBilinear(x, 2)}) {
    Gradient(y, x);
  }
  const OpTable ops = AllOps();
  int refused = 0;
  int computed = 0;
  const auto attempt = [&](const Operation& original, const std::string& name, AttrValue value) {
    Attrs attrs = original.node().attrs;
    attrs.Set(name, std::move(value));
    std::vector<Output> inputs;
    for (const int input : original.node().inputs) inputs.emplace_back(original.graph(), input);
    Output y;
    ErrorOf([&] { y = AddOp(*ops.at(original.op()), inputs, attrs); });
    refused += y ? 0 : 1;
    if (!y || y.shape().num_elements() > 10000) return;
    const auto want = internal::reference::Interpreter(graph).Run({{y}});
    const auto got = session.Run({{y}});
    ASSERT_EQ(got.ok(), want.ok()) << original.name() << " " << name;
    if (!got.ok()) return;
    EXPECT_TRUE(Close((*got)[0], (*want)[0], 1e-6)) << original.name() << " " << name;
    ++computed;
  };
  for (const Operation& original : graph.operations()) {
    if (original.op() == "BroadcastTo") continue;
    for (const auto& [name, value] : original.node().attrs.entries()) {
      for (const int64_t odd : Integers{-kLargest - 1, -2, -1, 0, 1, 3, 1LL << 32, kLargest}) {
        if (std::holds_alternative<int64_t>(value)) attempt(original, name, odd);
        const Integers* const list = std::get_if<Integers>(&value);
        for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
          Integers changed = *list;
          changed[i] = odd;
          attempt(original, name, changed);
        }
      }
      if (std::holds_alternative<Integers>(value)) attempt(original, name, Integers{1});
    }
  }
  EXPECT_GT(refused, 500);
  EXPECT_GT(computed, 100);
}

}  // namespace
}  // namespace belfry
