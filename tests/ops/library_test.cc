// What the op table cannot show: refusals, the edges of ranges, distributions and logging.
#include <cmath>

#include "belfry/belfry.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

using LibraryTest = GraphTest;

Output Integers32(const Shape& shape, const std::vector<int32_t>& values) {
  return Constant(Tensor::Of(shape, values));
}

TEST_F(LibraryTest, AWrongAxisMaskOrEquationNamesTheLineAndTheValues) {
  const Output x = Placeholder("x", kF32, {2, 3});
  const Output q = Placeholder("q", kF32, {2, 5, 4, 6});
  const Output s = Placeholder("s", kF32, {2, 5, 6});
  const std::pair<std::function<void()>, std::string> cases[] = {
      {[&] { CumSum(x, 2); }, "f32[2, 3] has no axis 2"},
      {[&] { Flip(x, -3); }, "has no axis -3"},
      {[&] { Sort(x, 5); }, "has no axis 5"},
      {[&] { Squeeze(x, 1); }, "axis 1 of [2, 3]"},
      {[&] { GatherAlong(x, Integers32({1, 1}, {0}), 1); }, "not [1, 1]"},
      {[&] { Einsum("ij,jk->ik", {x, x}); }, "gives j the sizes 3 and 2"},
      {[&] { Einsum("ijk->i", {x}); }, "names the axes of [2, 3] as \"ijk\""},
      {[&] { Einsum("ij->ix", {x}); }, "\"x\" in its result"},
      {[&] { Einsum("ij,jk", {x}); }, "2 operands, but is given 1"},
      {[&] { Attention(q, q, q, {.mask = x}); }, "the mask [2, 3] does not broadcast"},
      {[&] { Attention(q, q, q, {.key_padding = x}); }, "[2, 5], not [2, 3]"},
      {[&] { Attention(q, Slice(q, 2, 0, 3), Slice(q, 2, 0, 3)); },
       "4 heads are no multiple of the keys' 3"},
      {[&] { s | MultiHeadAttention("a", 4); }, "width 6 cannot be divided into 4 heads"},
      {[&] { s | GroupNorm("g", 4); }, "6 channels cannot be divided into 4 groups"},
      {[&] { Lstm("l", s, 3, {.h = x}); }, "[1, 2, 3], not [2, 3]"},
      {[&] { GridSample(q, q); }, "f32[2, 5, 4, 6]"},
      {[&] { q | PixelShuffle(2); }, "a block of 2"},
      {[&] { Range(0, 1, 0); }, "in steps of 0"},
  };
  for (const auto& [build, text] : cases)
    EXPECT_THAT(ErrorOf(build), AllOf(HasSubstr("library_test.cc:"), HasSubstr(text)));
}

TEST_F(LibraryTest, AnIndexOutOfRangeFailsTheRunWithItsLineAndValue) {
  const Output x = Fill({2, 3}, 1);
  const Output wrong = Integers32({2, 1}, {0, 77});
  const Output flat = Reshape(wrong, {2});
  for (const Output& y :
       {GatherAlong(x, wrong, 1), ScatterAlong(x, wrong, Constant(2), 1),
        ScatterAddAlong(x, wrong, Constant(2), 1), GatherAt(x, wrong),
        ScatterAt(x, wrong, Constant(2)), CrossEntropy(x, flat, {.ignored_label = -1}).mean,
        Gru("gru", ExpandDims(x, 2), 2, {.lengths = flat}).h}) {
    EXPECT_THAT(MessageOf(session.Run({{y}})),
                AllOf(HasSubstr("library_test.cc:"), HasSubstr(" 77 ")))
        << y.name();
  }
}

TEST_F(LibraryTest, OfSeveralValuesForOnePlaceTheLastIsWrittenAndGetsTheGradient) {
  const Output values = Constant(Floats({3}, {5, 6, 7}));
  const Output y = ScatterAlong(Fill({3}, 1), Integers32({3}, {2, 0, 2}), values, 0);
  EXPECT_THAT(Eval(y), ElementsAre(6, 1, 7));
  EXPECT_THAT(Eval(Gradient(y, values)), ElementsAre(0, 1, 1));
}

TEST_F(LibraryTest, IntegerArithmeticIsExact) {
  constexpr int64_t kBig = (int64_t{1} << 62) + 1;
  const Output x = Constant(Tensor::Of<int64_t>({2}, {kBig, -kBig}));
  EXPECT_THAT(Eval(Mod(x, 10)), ElementsAre(5, 5));
  EXPECT_THAT(Eval(x - FloorDiv(x, 7) * 7), ElementsAre(5, 2));
  EXPECT_THAT(Eval(Mod(x, 0) + FloorDiv(x, 0)), Each(0));
}

TEST_F(LibraryTest, FunctionsHoldAtTheEdgesOfTheirRange) {
  const Output tiny = Constant(1e-20);
  for (const Output& y :
       {Log1p(tiny), Expm1(tiny), Sinh(tiny), Asinh(tiny), Atanh(tiny), Asin(tiny)})
    EXPECT_THAT(Eval(y / tiny), AreNear({1}));
  EXPECT_THAT(Eval(Asinh(Constant(-1e30))), AreNear({std::asinh(-1e30)}, 1e-4));
  const Output far = Constant(Floats({2}, {-1e4, 1e4}));
  for (const Output& y : {Gelu(far), GeluTanh(far), Silu(far), Mish(far), HardSwish(far)}) {
    EXPECT_THAT(Eval(y), AreNear({0, 1e4}));
    EXPECT_THAT(Eval(Gradient(y, far)), AreNear({0, 1}));
  }
  const Output hidden = Constant(Floats({2, 2}, {-INFINITY, -INFINITY, 1e4, 1e4}));
  EXPECT_THAT(Eval(LogSumExp(hidden, {1})),
              ElementsAre(-INFINITY, DoubleNear(1e4 + std::log(2), 1e-3)));
  EXPECT_THAT(Eval(Gradient(LogSumExp(hidden, {1}), hidden)), AreNear({0, 0, 0.5, 0.5}));
}

TEST_F(LibraryTest, ABatchOfIgnoredLabelsCostsNothing) {
  const Output logits = Fill({2, 3}, 1);
  const Output loss = CrossEntropy(logits, Integers32({2}, {-1, -1}), {.ignored_label = -1}).mean;
  EXPECT_THAT(Eval(loss), Each(0));
  EXPECT_THAT(Eval(Gradient(loss, logits)), Each(0));
}

TEST_F(LibraryTest, DrawsFollowTheirDistributions) {
  constexpr int64_t kCount = 40000;
  const std::vector<double> shares = {0.1, 0, 0.6, 0.3};
  const Output p = BroadcastTo(Constant(Tensor::Of({4}, shares).Cast(kF32)), {kCount, 4});
  for (const Output& chosen : {RandomBernoulli(p), OneHot(RandomCategorical(Log(p)), 4),
                               GumbelSoftmax(Log(p), 2, /*hard=*/true)})
    EXPECT_THAT(Eval(Mean(chosen, {0})), AreNear(shares, 0.01));
  EXPECT_THAT(Eval(Mean(OneHot(RandomInteger({kCount}, -2, 2) + 2, 4), {0})),
              Each(DoubleNear(0.25, 0.01)));
  EXPECT_THAT(Eval(Mean(Cast(Mod(RandomInteger({kCount}, 0, int64_t{1} << 50, kI64), 2), kF32))),
              AreNear({0.5}, 0.01));
  const auto [mean, variance] = Moments(RandomGumbel({kCount}), {0});
  EXPECT_THAT(Eval(Stack({mean, variance})),
              AreNear({std::numbers::egamma, std::pow(std::numbers::pi, 2) / 6}, 0.05));
}

TEST_F(LibraryTest, AttentionDropsWeightsOnlyWhereDropoutWould) {
  const Output x = Constant(RandomTensor({1, 9, 4}, 1));
  const auto varies = [&](bool training) {
    const TowerContext tower({.name = training ? "a" : "b", .training = training});
    const Output y = x | MultiHeadAttention(training ? "a" : "b", 2, {.dropout = 0.5});
    return Eval(y) != Eval(y);
  };
  EXPECT_TRUE(varies(true));
  EXPECT_FALSE(varies(false));
  const Output ones = Fill({1, 300, 1, 1}, 1);
  EXPECT_THAT(Eval(Mean(Attention(ones, ones, ones, {.dropout = 0.25}))), AreNear({1}, 0.01));
}

TEST_F(LibraryTest, PrintLogsInEachRunOnAnyDevice) {
  for (const char* name : {"cpu:0", "sim:0"}) {
    const DeviceScope device(name);
    const Output y = Print(Constant(Floats({2}, {1.5, -2})), "seen\x1b") * 2;
    Eval(y);
    log.clear();
    EXPECT_THAT(Eval(y), ElementsAre(3, -4));
    EXPECT_THAT(log, ElementsAre(AllOf(HasSubstr("seen"), HasSubstr("f32[2]"), HasSubstr("1.5"),
                                       Not(HasSubstr("\x1b")))));
  }
}

TEST_F(LibraryTest, SizesAreComputedFromSeveralFeeds) {
  const Output x = Placeholder("x", kF32, {kAny, kAny});
  const Dim rows = DimOf(x, 0);
  const Dim columns = DimOf(x, 1);
  const Output y = Fill({rows * columns, (columns + 1) / 2, columns - rows}, 0);
  EXPECT_EQ(Must(session.Run({{y}, {}, {{x, Tensor(kF32, {2, 7})}}}))[0].shape(),
            Shape({14, 4, 5}));
  EXPECT_ERROR(session.Run({{y}, {}, {{x, Tensor(kF32, {7, 2})}}}), "the sizes 2 and 7");
}

}  // namespace
}  // namespace belfry
