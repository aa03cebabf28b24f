// Every row of the op table, exported and run by ONNX Runtime.
#include "belfry/backends/reference/interpreter.h"
#include "belfry/belfry.h"
#include "belfry/serving/onnx.h"
#include "belfry/tests/ops/row_graph.h"
#include "belfry/tests/serving/onnx_runtime.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using OnnxTest = GraphTest;

TEST_F(OnnxTest, TheOpTableAgreesWithOnnxRuntime) {
  const Scratch scratch;
  std::map<std::filesystem::path, NamedArrays> inputs;
  std::map<std::filesystem::path, Tensor> wanted;
  std::set<std::string> refused;
  for (OpRow row : AllRows()) {
    row.differentiable = false;
    for (const bool unknown_sizes : {true, false}) {
      for (Argument& argument : row.arguments) argument.unknown_sizes &= unknown_sizes;
      const RowGraph built(row, kF32);
      Session own = NewSession(built.graph);
      const auto frozen = internal::Freeze(own, {.outputs = {{"result", built.everything[0]}}});
      const absl::StatusOr<std::string> model =
          frozen.ok() ? SerializeOnnx(*frozen) : frozen.status();
      if (!model.ok()) {
        EXPECT_ERROR(model, " cannot be exported");
        refused.insert(row.name);
        continue;
      }
      const auto path =
          scratch.Write(absl::StrCat(row.name, unknown_sizes ? "" : "-fixed", ".onnx"), *model);
      const RunRequest request = built.Request(built.everything);
      NamedArrays& arrays = inputs[path];
      std::vector<Operation> draws = built.graph.operations();
      std::erase_if(draws, [](const Operation& node) { return !node.op().starts_with("Random"); });
      auto draw = draws.begin();
      for (const Output& input : frozen->inputs) {
        const std::string source =
            input.name().starts_with("noise") ? (draw++)->name() : input.name();
        arrays[input.name()] =
            Must(own.Run(built.Request({Must(built.graph.FindOutput(source))})))[0];
      }
      wanted[path] = Must(internal::reference::Interpreter(built.graph).Run(request))[0];
    }
  }
  for (const auto& [path, outputs] : RunOnnx(inputs)) {
    EXPECT_TRUE(Close(outputs.at("result"), wanted[path], 1e-5)) << path.filename();
  }
  // Collectives, an update, and transposed convolutions to a size that only a feed tells.
  EXPECT_THAT(refused, testing::ElementsAre("AllReduce", "BatchNormSynchronized", "Broadcast",
                                            "GradientPenalty", "R1Penalty", "Variable"));
}

TEST_F(OnnxTest, NamesAnOpThatItCannotExport) {
  const Output x = Placeholder("x", kF32, {1, 4, 4, 1});
  const std::string line = Line(1);
  const Output filter = ConvolveFilterGrad(x, x, {3, 3, 1, 1});
  EXPECT_ERROR(SerializeOnnx(Must(internal::Freeze(session, {.outputs = {{"y", filter}}}))),
               line + ": Conv2DFilterGrad \"Conv2DFilterGrad\" cannot be exported to ONNX");
}

}  // namespace
}  // namespace belfry
