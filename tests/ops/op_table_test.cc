// Runs every row of the op table: the CPU against the reference backend, and first and second
// derivatives against finite differences in double.
#include <hwy/targets.h>

#include <cmath>
#include <set>

#include "belfry/backends/cpu/kernels.h"
#include "belfry/backends/reference/interpreter.h"
#include "belfry/graph/graph_data.h"
#include "belfry/graph/graph_file.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/registry.h"
#include "belfry/tests/ops/row_graph.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {

namespace {

using internal::reference::Interpreter;

class OpTableTest : public testing::TestWithParam<OpRow> {
  const LogCapture quiet_{[](std::string_view) {}};
};

TEST_P(OpTableTest, CpuMatchesTheReferenceOnEveryInstructionSet) {
  const RowGraph row(GetParam(), kF32);
  const RunRequest request = row.Request(row.everything);
  const std::vector<Tensor> want = Must(Interpreter(row.graph).Run(request));
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const int threads : {1, 3}) {
      SessionOptions options = kChecked;
      options.threads_per_device = threads;
      const std::vector<Tensor> got = Must(NewSession(row.graph, options).Run(request));
      for (size_t i = 0; i < want.size(); ++i) {
        EXPECT_EQ(got[i].dtype(), row.everything[i].dtype());
        EXPECT_TRUE(got[i].shape().IsCompatibleWith(row.everything[i].shape()));
        EXPECT_TRUE(Close(got[i], want[i], i == 0 ? 2e-6 : 2e-5))
            << row.everything[i].name() << " on " << hwy::TargetName(target);
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_P(OpTableTest, DerivativesMatchFiniteDifferencesAfterSavingAndLoading) {
  RowGraph row(GetParam(), kF64);
  const Graph loaded = Must(ParseGraph(Must(SerializeGraph(row.graph)), AllOps()));
  ASSERT_EQ(loaded.num_nodes(), row.graph.num_nodes());
  Interpreter interpreter(loaded);  // Handles are positions, so those of the built graph serve.
  const auto evaluate = [&](const Output& x) { return Must(interpreter.Run(row.Request({x})))[0]; };
  EXPECT_TRUE(evaluate(row.everything[0])
                  .SameBits(Must(Interpreter(row.graph).Run(row.Request(row.everything)))[0]));

  constexpr double kStep = 1e-6;
  for (size_t order = 0; order < row.costs.size(); ++order) {
    for (size_t i = 0; i < row.floats.size(); ++i) {
      Tensor& argument = std::ranges::find(row.feeds, row.floats[i], &Feed::node)->value;
      const Output& gradient = row.gradients[order][i];
      const Tensor symbolic = gradient ? evaluate(gradient) : Tensor(kF64, argument.shape());
      ASSERT_EQ(symbolic.shape(), argument.shape());
      // Every element of a small argument, and a spread of those of a large one.
      Tensor numeric = symbolic.Clone();
      const int64_t stride = argument.num_elements() / 24 * 2 + 1;
      for (int64_t at = 0; at < argument.num_elements(); at += stride) {
        double& value = argument.values<double>()[at];
        const double centre = std::exchange(value, value + kStep);
        const double above = evaluate(row.costs[order]).At(0);
        value = centre - kStep;
        numeric.values<double>()[at] = (above - evaluate(row.costs[order]).At(0)) / (2 * kStep);
        value = centre;
      }
      EXPECT_TRUE(Close(symbolic, numeric, 1e-6))
          << "derivative " << order + 1 << " by argument " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, OpTableTest, testing::ValuesIn(AllRows()),
                         testing::PrintToStringParamName());

TEST(OpTable, HasARowForEveryOp) {
  OpTable missing = internal::BuiltInOps();
  for (const OpRow& row : AllRows()) {
    const RowGraph built(row, kF32);
    for (const Operation& node : built.graph.operations()) missing.erase(node.op());
  }
  for (const auto& [name, op] : missing) ADD_FAILURE() << "no row uses the op " << name;
  EXPECT_TRUE(missing.empty());
}

TEST(OpTable, EveryOpThatComputesHasATunedKernel) {
  const std::set<std::string> little_work = {"CheckFinite", "ElementCount", "belfry.Print"};
  for (const auto& [name, op] : internal::BuiltInOps()) {
    if (op->kind != OpKind::kPure && op->kind != OpKind::kChecked && op->kind != OpKind::kRandom)
      continue;
    EXPECT_TRUE(internal::FindElementwise(name) || internal::FindReduction(name) ||
                internal::cpu::TunedKernels().contains(name) || little_work.contains(name) ||
                op->composite)
        << name;
  }
}

}  // namespace
}  // namespace belfry
