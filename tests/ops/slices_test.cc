// The gradients of many slices and parts: right, and linear in their number.
#include <algorithm>
#include <random>

#include "belfry/graph/graph_data.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using Cut = std::function<std::vector<Output>(const Output& x, int count)>;

std::vector<Output> Windows(const Output& x, int count, int width, int first) {
  std::vector<Output> windows;
  for (int i = first; i + width <= first + count; ++i) {
    windows.push_back(Slice(x, 0, i, i + width == 0 ? kToTheEnd : i + width));
  }
  return windows;
}

const std::map<std::string, Cut> kCuts = {
    {"steps", [](const Output& x, int count) { return Windows(x, count, 1, 0); }},
    {"from the end", [](const Output& x, int count) { return Windows(x, count, 1, -count); }},
    {"overlapping", [](const Output& x, int count) { return Windows(x, count, 3, 0); }},
    {"equal parts", [](const Output& x, int count) { return Split(x, count, 0); }},
    {"sizes", [](const Output& x, int count) { return Split(x, Dims(count, 1), 0); }},
    {"joined again",
     [](const Output& x, int count) {
       std::vector<Output> parts = Split(x, count, 0);
       for (Output& part : parts) part = Tanh(part);
       return std::vector{Concat(parts, 0)};
     }},
};

struct Cost {
  int64_t edges = 0;
  int64_t elements = 0;  // That the kernels of slices and joins write.
  int64_t arena_bytes = 0;
};

Cost CostOfGradient(const Cut& cut, int count, bool is_length_known) {
  const Graph graph;
  const GraphScope scope(graph);
  const Output x = Placeholder("x", kF32, {is_length_known ? count : kAny, 64});
  Output sum = Constant(0);
  for (const Output& part : cut(x, count)) sum = sum + Sum(Square(part));
  const RunRequest request{{Gradient(sum, x)}, {}, {{x, RandomTensor({count, 64}, 1)}}};
  Cost cost;
  for (const internal::Node& node : graph.data().nodes()) cost.edges += std::ssize(node.inputs);
  cost.arena_bytes = Must(NewSession(graph).Summarize(request)).arena_bytes.at(Cpu(0));
  // Without reuse, the arena holds all that the run writes.
  Session wasteful = NewSession(graph, {.plan = {.reuse_memory = false}});
  cost.elements = Must(wasteful.Summarize(request)).arena_bytes.at(Cpu(0)) / 4;
  return cost;
}

TEST(Slices, EightTimesThePartsCostAboutEightTimesAsMuch) {
  for (const auto& [name, cut] : kCuts) {
    for (const bool is_length_known : {true, false}) {
      SCOPED_TRACE(absl::StrCat(name, is_length_known ? "" : ", of any length"));
      const Cost few = CostOfGradient(cut, 32, is_length_known);
      const Cost many = CostOfGradient(cut, 256, is_length_known);
      EXPECT_LT(many.edges, 16 * few.edges);
      EXPECT_LT(many.elements, 12 * few.elements);
      EXPECT_LT(many.arena_bytes, 12 * few.arena_bytes);
    }
  }
}

using SliceGradients = GraphTest;

// Half the square of a slice times its weight has the slope weight * x within it.
TEST_F(SliceGradients, AnyMixOfSlicesAddsUp) {
  constexpr int kLength = 12;
  std::mt19937 random(1);
  const Tensor values = RandomTensor({2, kLength}, 1);
  for (int trial = 0; trial < 40; ++trial) {
    const Output x = Placeholder("x", kF32, {kAny, trial % 2 == 0 ? kLength : kAny});
    std::vector<double> weights(kLength);
    Output cost = Constant(0);
    const auto add = [&](const Output& slice, int begin, int end, int step) {
      const int weight = 1 + static_cast<int>(random() % 4);
      cost = cost + Sum(Square(slice)) * (weight / 2.0);
      for (int i = begin; i < end; i += step) weights[i] += weight;
    };
    for (int i = 0; i < 6; ++i) {
      const int begin = static_cast<int>(random() % kLength);
      const int end = begin + static_cast<int>(random() % std::min(5, kLength + 1 - begin));
      const int step = random() % 4 == 0 ? 2 : 1;
      const int shift = random() % 3 == 0 ? kLength : 0;
      add(Slice(x, 1, begin - shift, end == kLength ? kToTheEnd : end - shift, step), begin, end,
          step);
    }
    const std::vector<Output> quarters = Split(x, 4, 1);
    const std::vector<Output> uneven = Split(x, {2, 0, 7, 3}, 1);
    for (const int i : {trial % 4, 3, 3}) add(quarters[i], 3 * i, 3 * i + 3, 1);
    add(uneven[0], 0, 2, 1);
    add(uneven[3], 9, 12, 1);
    add(Slice(x, 0, 0, 2), 0, kLength, 1);

    std::vector<double> first;
    std::vector<double> second;
    for (int i = 0; i < 2 * kLength; ++i) {
      second.push_back(weights[i % kLength]);
      first.push_back(second.back() * values.At(i));
    }
    const Output gradient = Gradient(cost, x);
    EXPECT_THAT(Eval(gradient, {{x, values}}), AreNear(first, 1e-5)) << trial;
    EXPECT_THAT(Eval(Gradient(gradient, x), {{x, values}}), AreNear(second)) << trial;
  }
}

TEST_F(SliceGradients, EachOfManyPartsOfAnyLengthGetsItsOwn) {
  std::vector<Output> parts;
  std::vector<Feed> feeds;
  for (int i = 0; i < 300; ++i) {
    parts.push_back(Placeholder("part", kF32, {kAny, 2}));
    feeds.push_back({parts.back(), RandomTensor({i % 4, 2}, i)});
  }
  const std::vector<Tensor> gradients =
      Must(session.Run({Gradients(Square(Concat(parts, 0)) / 2, parts), {}, feeds}));
  for (size_t i = 0; i < parts.size(); ++i) EXPECT_TRUE(gradients[i].SameBits(feeds[i].value)) << i;
}

}  // namespace
}  // namespace belfry
