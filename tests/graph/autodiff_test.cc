// How gradients flow through a graph. tests/ops checks each op's own rule.
#include "belfry/graph/graph_file.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/registry.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using testing::ElementsAre;

using AutodiffTest = GraphTest;

TEST_F(AutodiffTest, GradientsCanBeDifferentiatedAgain) {
  const Output x = Constant(Floats({2}, {2, -3}));
  const Output first = Gradient(x * x * x, x);
  const Output second = Gradient(first, x);
  EXPECT_THAT(Eval(first), ElementsAre(12, 27));
  EXPECT_THAT(Eval(second), ElementsAre(12, -18));
  EXPECT_THAT(Eval(Gradient(second, x)), ElementsAre(6, 6));
}

TEST_F(AutodiffTest, AGradientPenaltyReachesTheWeights) {
  const Variable w = GetVariable("w", {2}, {.initializer = ValuesInit(Floats({2}, {3, 4}))});
  const Output x = Constant(Floats({2}, {1, 7}));
  const Output penalty = Square(Sqrt(Sum(Square(Gradient(Sum(w * x), x)))) - 1);
  EXPECT_THAT(Eval(penalty), ElementsAre(16));
  EXPECT_THAT(Eval(Gradient(penalty, w)), AreNear({4.8, 6.4}));
}

TEST_F(AutodiffTest, TargetsMayBeInnerUnrelatedOrTheCostItself) {
  const Output x = Constant(3);
  const Output inner = x * 2;
  const Output y = inner * x;
  const std::vector<Output> gradients = Gradients(y, {x, inner, y, y + 1, Constant(1, kI32)});
  EXPECT_THAT(Eval(gradients[0]), ElementsAre(12));
  EXPECT_THAT(Eval(gradients[1]), ElementsAre(3));
  EXPECT_THAT(Eval(gradients[2]), ElementsAre(1));
  EXPECT_FALSE(gradients[3]);
  EXPECT_FALSE(gradients[4]);
  EXPECT_GRAPH_ERROR(Gradient(Cast(y, kI32), x), "only floats have gradients");
}

TEST_F(AutodiffTest, TermsAreSummedOnEachDeviceBeforeTheyTravel) {
  const Variable w = GetVariable("w", {});
  Output cost = Constant(0);
  for (const int device : {1, 2}) {
    const DeviceScope placed(Cpu(device));
    cost = cost + w * 10;
    cost = cost + w * device;
  }
  const int forward = graph.num_nodes();
  const Output gradient = Gradient(cost, w);
  EXPECT_THAT(Eval(gradient), ElementsAre(23));
  const std::vector<Operation> all = graph.operations();
  EXPECT_EQ(gradient.device(), Cpu(0));
  EXPECT_EQ(std::ranges::count(std::span(all).subspan(forward), Cpu(0), &Operation::device), 1);
}

TEST_F(AutodiffTest, NothingFlowsThroughAStop) {
  const Output x = Constant(3);
  EXPECT_THAT(Eval(Gradient(x * StopGradient(x), x)), ElementsAre(3));
  EXPECT_GRAPH_ERROR(Gradient(StopGradient(x), x), Line() + ": no gradient flows");
  const FreezeVariables frozen;
  const Output y = GetWeight("w", {}, {.initializer = ConstantInit(5)}) * x;
  EXPECT_FALSE(Gradients(y, graph.variables())[0]);
  EXPECT_THAT(Eval(Gradient(y, x)), ElementsAre(5));
}

TEST_F(AutodiffTest, ACustomRuleReplacesTheOpsOwn) {
  const Output x = Constant(2.25);
  const Output y = CustomGradient(
      Round(x) + x, {x}, [&](const Output& gradient) { return std::vector{gradient * x * 4}; });
  const Output first = Gradient(y * 10, x);
  EXPECT_THAT(Eval(y), ElementsAre(4.25));
  EXPECT_THAT(Eval(first), ElementsAre(90));
  EXPECT_THAT(Eval(Gradient(first, x)), ElementsAre(40));

  const Graph loaded = Must(ParseGraph(Must(SerializeGraph(graph)), AllOps()));
  const auto twin = [&](const Output& built) { return Must(loaded.FindOutput(built.name())); };
  EXPECT_EQ(Must(NewSession(loaded).Run({{twin(first)}}))[0].At(0), 90);
  const GraphScope in_loaded(loaded);
  EXPECT_GRAPH_ERROR(Gradient(twin(y), twin(x)), "a stored graph does not keep");
}

TEST_F(AutodiffTest, AFaultyCustomRuleIsAnErrorAtItsLine) {
  const Output x = Constant(1);
  const auto differentiate = [&](const std::vector<Output>& result) {
    Gradient(CustomGradient(x, {x}, [&](const Output&) { return result; }), x);
  };
  EXPECT_GRAPH_ERROR(differentiate({x, x}), Line(-2) + ": a custom gradient returned 2 values");
  EXPECT_GRAPH_ERROR(differentiate({Constant(1, kF64)}), "gives f64[] for an input f32[]");
  EXPECT_GRAPH_ERROR(differentiate({Output()}), "no gradient flows");
}

TEST_F(AutodiffTest, ADeepChainOverflowsNoStack) {
  const Output x = Constant(7);
  Output y = x;
  for (int i = 0; i < 100000; ++i) y = -y;
  const Output gradient = Gradient(y, x);
  const Graph loaded = Must(ParseGraph(Must(SerializeGraph(graph)), AllOps()));
  const auto twin = [&](const Output& built) { return Must(loaded.FindOutput(built.name())); };
  const std::vector<Tensor> results =
      Must(NewSession(loaded, kChecked)
               .Run({{twin(y), twin(gradient)}, {}, {{twin(x), Tensor::Scalar(3)}}}));
  EXPECT_EQ(results[0].At(0), 3);
  EXPECT_EQ(results[1].At(0), 1);
}

}  // namespace
}  // namespace belfry
