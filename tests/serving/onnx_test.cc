// Every row of the op table, exported and run by ONNX Runtime.
#include "belfry/backends/reference/interpreter.h"
#include "belfry/belfry.h"
#include "belfry/onnx/onnx_export.h"
#include "belfry/serving/freeze.h"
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
      const auto path = scratch / absl::StrCat(row.name, unknown_sizes ? "" : "-fixed", ".onnx");
      const absl::Status model = frozen.ok() ? ExportOnnx(path, *frozen) : frozen.status();
      if (!model.ok()) {
        EXPECT_ERROR(model, " cannot be exported");
        refused.insert(row.name);
        continue;
      }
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

class OnnxAgreementTest : public GraphTest {
 protected:
  // Exports the functions as one model, and compares them on each of the inputs.
  void ExpectAgreement(const Output& x, const std::map<std::string, Layer>& functions,
                       const std::vector<Tensor>& inputs) {
    internal::FreezeRequest request;
    for (const auto& [name, function] : functions) request.outputs.push_back({name, x | function});
    ASSERT_OK(ExportOnnx(scratch / "model.onnx", Must(internal::Freeze(session, request))));
    const std::string model = scratch.Read("model.onnx");
    std::map<std::filesystem::path, NamedArrays> runs;
    for (const Tensor& input : inputs) {
      runs[scratch.Write(absl::StrCat(runs.size(), ".onnx"), model)] = {{x.name(), input}};
    }
    for (const auto& [path, theirs] : RunOnnx(runs)) {
      const Tensor& input = runs[path][x.name()];
      for (const auto& [name, value] : request.outputs) {
        const Tensor ours = Must(session.Run({{value}, {}, {{x, input}}}))[0];
        EXPECT_TRUE(Close(theirs.at(name), ours, IsFloat(ours.dtype()) ? 1e-5 : 0))
            << name << " of " << input.shape().ToString();
      }
    }
  }

  const Scratch scratch;
};

TEST_F(OnnxAgreementTest, WindowsOverPicturesOfAnySize) {
  std::map<std::string, Layer> functions;
  for (const int kernel : {1, 2, 3, 4}) {
    for (const int stride : {1, 2, 3, 5}) {
      const auto name = [&](const char* op) { return absl::StrCat(op, kernel, "by", stride); };
      const Size2D strides(stride, stride % 3 + 1);
      const PoolOptions pool = {strides, kSame};
      const Layer pad = Pad({{0, 0}, {3, 3}, {3, 3}, {0, 0}});
      functions[name("conv")] = Conv2D(name("c"), 2, {kernel, strides});
      functions[name("dilated")] =
          Conv2D(name("d"), 2, {.kernel = kernel, .stride = strides, .dilation = 2});
      functions[name("transposed")] = Conv2DTranspose(name("t"), 2, {kernel, strides});
      functions[name("max")] = MaxPool(kernel, pool);
      functions[name("average")] = AvgPool(kernel, pool);
      functions[name("padded_max")] = [=](Input x) {
        return (x - 2) | pad | MaxPool(kernel, {strides});
      };
      functions[name("padded_average")] = [=](Input x) {
        return x | pad | AvgPool(kernel, {strides, Padding::Around(kernel / 2)});
      };
      functions[name("resized")] = [=](Input x) {
        return ResizeBilinear(x | MaxPool(kernel, pool), DimsOf(x)) |
               ResizeBilinear({kernel, stride});
      };
    }
  }
  std::vector<Tensor> pictures;
  for (int side = 1; side <= 7; ++side)
    pictures.push_back(RandomTensor({2, side, 12 - side, 2}, side));
  ExpectAgreement(Placeholder("x", kF32, {kAny, kAny, kAny, 2}), functions, pictures);
}

TEST_F(OnnxAgreementTest, NumbersOutOfRange) {
  std::map<std::string, Layer> functions = {
      {"softmax", [](Input x) { return Softmax(Select(Equal(x, x), x, 0) | Reshape({-1, 2})); }},
      {"log_sigmoid",
       [](Input x) { return Log(Sigmoid(Clip(Select(Equal(x, x), x, 0), -50, 50))); }},
      {"softplus", [](Input x) { return Softplus(Clip(Select(Equal(x, x), x, 0), -300, 300)); }}};
  for (const DType dtype : {kU8, kI32, kI64}) {
    const auto name = [&](const char* op) { return absl::StrCat(op, "_", dtype); };
    functions[name("cast")] = [=](Input x) { return Cast(x, dtype); };
    functions[name("narrowed")] = [=](Input x) { return Cast(Cast(x, kI64), dtype); };
    functions[name("least")] = [=](Input x) { return Min(Cast(x, dtype)); };
    functions[name("greatest")] = [=](Input x) { return Max(Cast(x, dtype)); };
    functions[name("clipped")] = [=](Input x) { return Clip(Cast(x, dtype), 1, 200); };
    functions[name("sign")] = [=](Input x) { return Sign(Cast(x, dtype)); };
    if (dtype == kI64) continue;
    functions[name("arithmetic")] = [=](Input x) { return Cast(x, dtype) * 3 - 7; };
    functions[name("sum")] = [=](Input x) { return Sum(Abs(Cast(x, dtype))); };
  }
  ExpectAgreement(
      Placeholder("x", kF32, {kAny}), functions,
      {Floats({10}, {NAN, INFINITY, -INFINITY, -INFINITY, 3e9, -3e9, 255.5, -1.5, 100, -40}),
       Floats({10}, {1, 2, 3, 4, 3e9, -3e9, 255.5, -1.5, 100, 5e9})});
}

TEST_F(OnnxAgreementTest, Int64KeepsAllItsBits) {
  constexpr int64_t kBig = int64_t{1} << 60;
  const std::map<std::string, Layer> functions = {
      {"sum", [](Input x) { return Sum(x) - 2; }},
      {"greatest", [](Input x) { return Max(x, {1}) - kBig; }},
      {"difference", [](Input x) { return Abs(x) - kBig; }}};
  ExpectAgreement(Placeholder("x", kI64, {kAny, 2}), functions,
                  {Tensor::Of<int64_t>({2, 2}, {kBig + 1, kBig + 3, -kBig, -kBig - 1})});
}

TEST_F(OnnxTest, NamesAnOpThatItCannotExport) {
  const Output x = Placeholder("x", kF32, {1, 4, 4, 1});
  const std::string line = Line(1);
  const Output filter = ConvolveFilterGrad(x, x, {3, 3, 1, 1});
  EXPECT_ERROR(ExportOnnx(Scratch() / "model.onnx",
                          Must(internal::Freeze(session, {.outputs = {{"y", filter}}}))),
               line + ": Conv2DFilterGrad \"Conv2DFilterGrad\" cannot be exported to ONNX");
}

}  // namespace
}  // namespace belfry
