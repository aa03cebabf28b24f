// Composites: their fused kernels against their bodies, and how they are planned and stored.
#include <hwy/targets.h>

#include "absl/strings/match.h"
#include "belfry/backends/reference/interpreter.h"
#include "belfry/belfry.h"
#include "belfry/ops/recurrent_cells.h"
#include "belfry/ops/standardize.h"
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using testing::Each;
using testing::HasSubstr;

// The parameter is a device. The reference backend knows only the bodies.
class FusedKernelTest : public GraphTest, public testing::WithParamInterface<const char*> {
 protected:
  Output Fed(const Shape& shape, double low = -2, double high = 2, DType dtype = kF32) {
    const Output x = Placeholder("x", dtype, shape);
    feeds.push_back({x, RandomTensor(shape, feeds.size(), low, high, dtype)});
    return x;
  }

  void ExpectAsTheBody(const Output& y, const std::vector<Output>& inputs) {
    RunRequest request = {Gradients(y * Fed(y.shape()), inputs), {}, feeds};
    request.fetches.push_back(y);
    const std::vector<Tensor> want = Must(internal::reference::Interpreter(graph).Run(request));
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      std::vector<Tensor> first;
      for (const int threads : {1, 3}) {
        SessionOptions options = kChecked;
        options.threads_per_device = threads;
        const std::vector<Tensor> got = Must(NewSession(graph, options).Run(request));
        if (threads == 1) first = got;
        for (size_t i = 0; i < want.size(); ++i) {
          EXPECT_TRUE(Close(got[i], want[i], 2e-5))
              << i << " of " << y.shape().ToString() << " on " << hwy::TargetName(target);
          EXPECT_TRUE(got[i].SameBits(first[i]));
        }
        if (!IsCpu()) break;
      }
      if (!IsCpu()) break;
    }
    hwy::SetSupportedTargetsForTest(0);
    plan = Must(session.DescribePlan(request, "lower"));
    feeds.clear();
  }

  static bool IsCpu() { return GetParam() == std::string("cpu:0"); }

  const DeviceScope device{GetParam()};
  std::vector<Feed> feeds;
  std::string plan;
};

TEST_P(FusedKernelTest, Rows) {
  for (const Shape& shape : {Shape{3, 1}, {70, 10}, {5, 16}, {9, 33}, {40, 257}, {2, 3001}}) {
    const Output x = Fed(shape, -6, 6);
    const Output labels = Fed({shape[0]}, 0, shape[1] - 1, kI32);
    ExpectAsTheBody(AddN({Softmax(x), LogSoftmax(x) / 8, internal::Standardize(x + 5, 1e-2, true),
                          internal::Standardize(x, 1e-2, false)}) +
                        ExpandDims(SoftmaxCrossEntropy(x, labels), 1) / 8,
                    {x});
  }
  for (const std::string op : {"Softmax", "CrossEntropy", "Standardize"})
    EXPECT_THAT(plan, AllOf(HasSubstr("belfry." + op + "("), HasSubstr("belfry." + op + "Grad(")));
}

TEST_P(FusedKernelTest, Cells) {
  for (const int64_t size : {1, 19, 130}) {
    const Output x = Fed({5, 3, 7});
    ExpectAsTheBody(
        x | Lstm(absl::StrCat("lstm", size), size) | Gru(absl::StrCat("gru", size), size), {x});
  }
  for (const std::string op : {"LstmCell", "GruCell"})
    EXPECT_THAT(plan, AllOf(HasSubstr("belfry." + op + "("), HasSubstr("belfry." + op + "Grad(")));
}

TEST_P(FusedKernelTest, Attention) {
  struct Sizes {
    int64_t queries, keys, size;
  };
  for (const auto [queries, keys, size] :
       {Sizes{1, 1, 1}, {67, 131, 17}, {130, 65, 32}, {515, 530, 2}}) {
    for (const bool causal : {false, true}) {
      const int64_t batch = queries > 500 ? 1 : 2;
      const Output q = Fed({batch, queries, 2, size});
      const Output k = Fed({batch, keys, causal ? 1 : 2, size});
      const Output v = Fed({batch, keys, causal ? 1 : 2, size + 1});
      const Output mask = causal == (size % 2 == 0) ? Fed({queries, keys}, 0, 2, kI32) : Output();
      ExpectAsTheBody(Attention(q, k, v, {.causal = causal, .mask = mask}), {q, k, v});
    }
  }
  EXPECT_EQ(absl::StrContains(plan, "belfry.AttentionGrad("), IsCpu());
}

TEST_P(FusedKernelTest, AWhollyMaskedRowGivesZeros) {
  const Output x = Fed({2, 3, 1, 4});
  const Output y =
      Attention(x, x, x, {.key_padding = Constant(Floats({2, 3}, {1, 1, 1, 0, 1, 0}))});
  EXPECT_THAT(Eval(Slice(y, 0, 0, 1), feeds), Each(0));
  EXPECT_THAT(Eval(Slice(Gradient(y, x), 0, 0, 1), feeds), Each(0));
  EXPECT_THAT(Eval(IsFinite(Gradient(Square(Gradient(Square(y), x)), x)), feeds), Each(1));
}

TEST_P(FusedKernelTest, AttentionsMemoryGrowsLinearly) {
  const Output x = Placeholder("x", kF32, {1, kAny, 64});
  const Output cost = Sum(Square(x | MultiHeadAttention("attention", 4, {.causal = true})));
  const std::vector<Output> gradients = Gradients(cost, graph.variables());
  Session unchecked = internal::SimulatedSession(graph, {});
  const auto bytes = [&](int64_t length) {
    int64_t total = 0;
    for (const auto& [name, size] :
         Must(unchecked.Summarize({gradients, {}, {{x, Tensor(kF32, {1, length, 64})}}}))
             .arena_bytes)
      total += size;
    return total;
  };
  std::cout << bytes(8192) << " bytes, and " << bytes(819) << " for a tenth\n";
  EXPECT_LE(bytes(8192), 12 * bytes(819));
}

INSTANTIATE_TEST_SUITE_P(Devices, FusedKernelTest, testing::Values("cpu:0", "sim:0"));

using CompositeTest = GraphTest;

// In one piece, by the formula.
TEST_F(CompositeTest, AttentionInBlocksIsTheSoftmaxOfAllScores) {
  const Output x = Constant(RandomTensor({1, 600, 1, 3}, 1, -2, 2, kF64));
  const Output rows = Reshape(x, {600, 3});
  const Output scores = MatMul(rows, rows, {.transpose_b = true});
  const Output plain =
      MatMul(Softmax(Select(Tril(OnesLike(scores)), scores, -double{INFINITY})), rows);
  const Output blocks = Reshape(Attention(x, x, x, {.causal = true, .scale = 1}), {600, 3});
  EXPECT_THAT(Eval(blocks), AreNear(Eval(plain), 1e-10));
  EXPECT_THAT(Eval(Gradient(Square(blocks), x)), AreNear(Eval(Gradient(Square(plain), x)), 1e-10));
}

TEST_F(CompositeTest, ARecurrentLayersGraphDoesNotGrowWithTheLength) {
  const auto nodes = [](int64_t length) {
    const Graph own;
    const GraphScope current(own);
    const Output x = Placeholder("x", kF32, {2, length, 3});
    Gradients(x | Lstm("lstm", 4, {.bidirectional = true}) | Gru("gru", 4), own.variables());
    return own.num_nodes();
  };
  EXPECT_EQ(nodes(1000), nodes(5));
}

TEST_F(CompositeTest, SeveralResultsAreComputedOnce) {
  const Output c = Placeholder("c", kF32, {1, 2});
  const RunRequest request = {
      internal::AddResults(internal::kLstmCell, std::vector{Concat({c, c, c, c}, 1), c}, {}, 2),
      {},
      {{c, Tensor(kF32, {1, 2})}}};
  const std::string plan = Must(session.DescribePlan(request, "lower"));
  EXPECT_EQ(plan.find("LstmCell("), plan.rfind("LstmCell("));
  EXPECT_THAT(plan, HasSubstr("LstmCell("));
}

}  // namespace
}  // namespace belfry
