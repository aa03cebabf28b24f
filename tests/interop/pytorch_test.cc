// Rows of the op table against PyTorch in double: the values, and the gradients by the arguments
// and by the weights, which are PyTorch's own and load by name.
#include <algorithm>
#include <cmath>

#include "belfry/formats/safetensors.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/tests/interop/python.h"
#include "belfry/tests/ops/row_graph.h"
#include "belfry/tests/support/graph_test.h"
#include "belfry/trainers/loop/weights.h"

namespace belfry {
namespace {

struct Case {
  // With `ties`, floats are multiples of 0.5: many are equal, and some lie on kinks.
  Case(const OpRow& row, bool ties)
      : name(row.name + (ties ? ".ties" : ".plain")), built(row, kF32) {
    for (size_t i = 0; ties && i < built.feeds.size(); ++i) {
      const Argument& argument = row.arguments[i];
      if (argument.integer) continue;
      for (float& value : built.feeds[i].value.values<float>())
        value = std::clamp<float>(std::round(value * 2), std::ceil(argument.low * 2),
                                  std::floor(argument.high * 2)) /
                2;
    }
  }

  void WriteArguments(const Scratch& folder) const {
    TensorFile file;
    for (const Feed& feed : built.feeds)
      file.tensors[absl::StrCat(file.tensors.size())] = feed.value;
    ASSERT_OK(WriteSafetensors(folder / (name + ".arguments"), file));
  }

  Session Loaded(const std::filesystem::path& path) const {
    Session session = NewSession(built.graph, kChecked);
    if (built.graph.variables().empty()) return session;
    const WeightReport report = Must(LoadWeights(path, session));
    EXPECT_TRUE(report.missing.empty() && report.extra.empty()) << report.ToString();
    return session;
  }

  void Compare(const Scratch& folder) {
    SCOPED_TRACE(name);
    const GraphScope scope(built.graph);
    auto theirs = Must(ReadSafetensors(folder / (name + ".results"))).tensors;
    Session session = Loaded(folder / (name + ".weights.safetensors"));
    const auto ours = [&](const Output& x, const Tensor& like) {
      return x ? Must(session.Run(built.Request({x})))[0] : Tensor(kF32, like.shape());
    };
    const Output result = built.everything[0];
    ASSERT_TRUE(Close(ours(result, {}), theirs["result"], 2e-6));
    if (!theirs.contains("seed")) return;

    const Output cost = result * Constant(theirs["seed"].Cast(kF32));
    const std::vector<Output> by_arguments = Gradients(cost, built.floats);
    for (size_t i = 0; i < by_arguments.size(); ++i) {
      const Tensor& want = theirs[absl::StrCat(i)];
      EXPECT_TRUE(Close(ours(by_arguments[i], want), want, 2e-5)) << "by float " << i;
    }
    Session gradients = Loaded(folder / (name + ".gradients.safetensors"));
    for (const Variable& weight : built.graph.variables()) {
      if (weight.role() != VariableRole::kTrainable) continue;
      EXPECT_TRUE(Close(ours(Gradient(cost, weight), {}), Must(gradients.Get(weight)), 2e-5))
          << weight.name();
    }
  }

  std::string name;
  RowGraph built;
};

TEST(PyTorch, GivesTheSameValuesAndGradients) {
  const LogCapture quiet([](std::string_view) {});
  const Scratch folder;
  std::vector<Case> cases;
  for (const auto family : {FunctionRows, PositionRows, SamplingRows, ModuleRows}) {
    for (OpRow row : family()) {
      row.differentiable = false;
      for (const bool ties : {false, true}) cases.emplace_back(row, ties).WriteArguments(folder);
    }
  }
  ASSERT_OK(RunPython({"tests/interop/pytorch_rows.py", folder.path()}));
  for (Case& each : cases) each.Compare(folder);
}

}  // namespace
}  // namespace belfry
