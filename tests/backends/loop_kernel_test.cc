// The fused loop kernel on shapes with tails, many blocks and many tasks, in every layout. The
// values are small integers, so that every order of summing gives the same result.
#include <hwy/targets.h>

#include <limits>

#include "belfry/backends/reference/interpreter.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

class LoopKernelTest : public GraphTest, public testing::WithParamInterface<std::vector<int64_t>> {
 protected:
  ~LoopKernelTest() override { hwy::SetSupportedTargetsForTest(0); }

  Output Fed(const Tensor& value) {
    return request.feeds.emplace_back(Placeholder("x", kF32, value.shape()), value).node;
  }

  Output WholeNumbers(const Shape& part) {
    return Fed(RandomTensor(part, graph.num_nodes(), -4, 4, kI32).Cast(kF32));
  }

  // Every subset of the shape's axes.
  std::vector<std::vector<int>> AxisSets() const {
    std::vector<std::vector<int>> sets(1 << shape.rank());
    for (size_t set = 0; set < sets.size(); ++set) {
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if ((set >> axis) % 2 == 1) sets[set].push_back(axis);
      }
    }
    return sets;
  }

  std::vector<Tensor> Run(int threads, bool fuse) {
    SessionOptions options = kChecked;
    options.threads_per_device = threads;
    options.plan.fuse = fuse;
    return Must(NewSession(graph, options).Run(request));
  }

  void ExpectToMatchTheReference() {
    const std::vector<Tensor> want = Must(internal::reference::Interpreter(graph).Run(request));
    int round = 0;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      const std::vector<Tensor> got = Run(1 + ++round % 3, true);
      for (size_t i = 0; i < want.size(); ++i) {
        EXPECT_TRUE(got[i].SameBits(want[i]) || Close(got[i], want[i], 0))
            << request.fetches[i].name() << " on " << hwy::TargetName(target);
      }
    }
  }

  Shape shape{GetParam()};
  RunRequest request;
};

TEST_P(LoopKernelTest, BroadcastsAlongAnyAxes) {
  const Output x = WholeNumbers(shape);
  Output sum = x;
  for (const std::vector<int>& axes : AxisSets()) {
    Shape part = shape;
    for (const int axis : axes) part[axis] = 1;
    sum = WholeNumbers(part) - sum;
  }
  // The last one cuts the loop into other tasks.
  request.fetches = {sum, Sum(sum * x, {0})};
  ExpectToMatchTheReference();
}

TEST_P(LoopKernelTest, ReducesOverAnyAxes) {
  const Output x = WholeNumbers(shape);
  const Output row = WholeNumbers({shape[-1]});
  Tensor spread = RandomTensor(shape, 1, -9, -1);
  spread.values<float>().back() = std::numeric_limits<float>::quiet_NaN();
  const Output y = Fed(spread);
  for (const std::vector<int>& axes : AxisSets()) {
    const Output shifted = x + static_cast<double>(request.fetches.size() % 7);
    request.fetches.insert(request.fetches.end(), {Sum(shifted * row, axes), Max(y, axes)});
  }
  ExpectToMatchTheReference();
}

TEST_P(LoopKernelTest, RoundedSumsHaveTheSameBitsFusedOrNotOnAnyThreads) {
  const Output x = Fed(RandomTensor(shape, 1, 0, 1));
  for (const std::vector<int>& axes : AxisSets()) {
    request.fetches.push_back(Moments(x, axes).variance);
  }
  const std::vector<Tensor> want = Run(1, false);
  for (const int threads : {1, 2, 5}) {
    const std::vector<Tensor> got = Run(threads, true);
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(got[i].SameBits(want[i])) << i;
  }
}

const std::vector<int64_t> kShapes[] = {
    {1},          {15},         {513},         {70001},      {3, 16},         {2, 1, 7},
    {33, 512},    {70, 513},    {2, 33000},    {33000, 2},   {1100, 1},       {2, 1100, 17},
    {3, 350, 32}, {5, 41, 200}, {1030, 11, 3}, {3, 5, 7, 9}, {2, 3, 2, 5, 4},
};

INSTANTIATE_TEST_SUITE_P(Shapes, LoopKernelTest, testing::ValuesIn(kShapes));

using LongLoopTest = GraphTest;

TEST_F(LongLoopTest, KeepsManyValuesAliveAndWritesOverItsInputs) {
  const Shape shape = {1500};
  const Variable a = GetVariable("a", shape, {.initializer = ValuesInit(RandomTensor(shape, 1))});
  const Variable b = GetVariable("b", shape, {.initializer = ValuesInit(RandomTensor(shape, 2))});
  std::vector<Output> values = {a.Read(), b.Read()};
  for (size_t i = 2; i < 200; ++i) values.push_back(values[i * 5 / 7] * 0.5 - values.back());
  const RunRequest request{{values[40], values[199]},
                           {Assign(a, values[30]), Assign(b, values[198])}};
  internal::reference::Interpreter interpreter(graph);
  for (int run = 0; run < 2; ++run) {
    const std::vector<Tensor> want = Must(interpreter.Run(request));
    const std::vector<Tensor> got = Must(session.Run(request));
    EXPECT_TRUE(got[0].SameBits(want[0]) && got[1].SameBits(want[1]));
  }
}

TEST_F(LongLoopTest, SumsMillionsOfValuesAccurately) {
  const Output x = Placeholder("x", kF32, {1 << 21, 2});
  const std::vector<Feed> feeds = {{x, Tensor::Full(kF32, x.shape(), 0.1)}};
  EXPECT_THAT(Eval(Mean(x), feeds), AreNear({0.1}, 2e-7));
  EXPECT_THAT(Eval(Mean(x, {0}), feeds), AreNear({0.1, 0.1}, 2e-6));
}

}  // namespace
}  // namespace belfry
