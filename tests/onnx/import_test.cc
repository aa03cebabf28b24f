// Imported models, against PyTorch and against the tests of ONNX's own package.
#include <algorithm>

#include "belfry/belfry.h"
#include "belfry/onnx/onnx_export.h"
#include "belfry/serving/export_file.h"
#include "belfry/tests/interop/python.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::filesystem::path Made(const std::string& name) {
  static const Scratch scratch;
  static const std::string output = Must(RunPython({"tests/onnx/models.py", scratch.path()}));
  return scratch / name;
}

int64_t Count(const Graph& graph, const std::string& op) {
  return std::ranges::count(graph.operations(), op, &Operation::op);
}

class ImportTest : public GraphTest {
 protected:
  Tensor Value(const Output& y, const std::vector<Feed>& feeds = {}) {
    return Must(session.Run({{y}, {}, feeds}))[0];
  }
};

TEST_F(ImportTest, TheNodeTestsOfOnnxAreRightOrRefused) {
  const std::string output = Must(RunPython({"tests/onnx/node_tests.py", "examples/belfry"}));
  EXPECT_THAT(output,
              testing::ContainsRegex(R"(1[0-9][0-9][0-9] are right, [0-9]+ refused and 0 wrong)"));
}

TEST_F(ImportTest, ExportsOfPyTorchRunAtAnotherSize) {
  for (const std::string name : {"residual", "old", "attending"}) {
    const auto wanted = Must(ReadNpz(Made(name + ".npz")));
    const Predictor predictor = Must(Predictor::Load(Made(name + ".onnx")));
    EXPECT_TRUE(Close(Must(predictor.Run({wanted.at("x")}))[0], wanted.at("y"), 1e-5)) << name;
  }
  EXPECT_EQ(Count(Must(internal::ReadExport(Made("attending.onnx"))).graph, "belfry.Attention"), 1);
}

TEST_F(ImportTest, WeightsTrainWithPyTorchsGradientsAndNothingIsTransposed) {
  const auto wanted = Must(ReadNpz(Made("residual.npz")));
  const Output pictures = Placeholder("pictures", kF32, {kAny, kAny, kAny, 3});
  const Output y =
      Must(StoredModel::Load(Made("residual.onnx")))
          .Call("net", {{"x", Transpose(pictures, {0, 3, 1, 2})}}, "y", {.trainable = true});
  EXPECT_EQ(Count(graph, "Transpose"), 1);  // The one above, which nothing reads.

  const Feed feed = {pictures, Value(Transpose(Constant(wanted.at("x")), {0, 2, 3, 1}))};
  size_t compared = 0;
  for (const Variable& variable : graph.variables()) {
    const std::string name = variable.name().substr(4);
    EXPECT_EQ(variable.role() == VariableRole::kTrainable, wanted.contains(name)) << name;
    if (!wanted.contains(name)) continue;
    Output gradient = Gradient(Sum(Square(y)), variable);
    if (gradient.rank() == 4) gradient = Transpose(gradient, {3, 2, 0, 1});
    EXPECT_TRUE(Close(Value(gradient, {feed}), wanted.at(name), 1e-4)) << name;
    ++compared;
  }
  EXPECT_EQ(compared, wanted.size() - 2);
}

TEST_F(ImportTest, AClassifierTracedOnOneSampleServesAsABackbone) {
  const PictureNetwork backbone =
      Must(PictureNetwork::Load(Made("traced.onnx"), {.as_backbone = true}));
  const Output grey = Placeholder("grey", kF32, {kAny, 9, 9, 1});
  const Tensor pictures = RandomTensor({4, 9, 9, 1}, 0);
  const Output features = backbone.Features("net", grey);
  const Tensor all = Value(features, {{grey, pictures}});
  EXPECT_EQ(all.shape(), Shape({4, 12}));
  EXPECT_TRUE(Close(Value(features, {{grey, pictures.Rows(2, 1)}}), all.Rows(2, 1), 1e-5));
}

TEST_F(ImportTest, OneMessageNamesAllThatIsRefused) {
  EXPECT_THAT(
      Predictor::Load(Made("refused.onnx")).status().message(),
      AllOf(HasSubstr("NonZero, in the node \"first\": the shape of its result depends on data"),
            HasSubstr("Det, in the node \"second\": Belfry lacks"),
            HasSubstr("Relu, in the node \"third\": Belfry does not take its attribute \"odd\"")));
  EXPECT_ERROR(Predictor::Load(Made("endless.onnx")), "32 nested functions");
  EXPECT_ERROR(Predictor::Load(Made("absent.onnx")), "absent.onnx");
  const Scratch scratch;
  EXPECT_ERROR(Predictor::Load(scratch.Write("text.onnx", "<html>")), "is not an ONNX model");
}

TEST_F(ImportTest, FunctionsAndDataBesideTheFileAreRead) {
  const Tensor x = Tensor::Of<float>({2}, {-4, 1});
  EXPECT_THAT(ValuesOf(Must(Must(Predictor::Load(Made("function.onnx"))).Run({x}))[0]),
              ElementsAre(-1, 1));
  EXPECT_THAT(ValuesOf(Must(Must(Predictor::Load(Made("beside.onnx"))).Run({x}))[0]),
              ElementsAre(6, 21));
  for (const std::string name : {"above", "absolute", "linked"})
    EXPECT_ERROR(Predictor::Load(Made("inner/" + name + ".onnx")), "must lie beside the model");
}

TEST_F(ImportTest, ALargeExportKeepsItsWeightsBesideIt) {
  const Scratch scratch;
  const Output x = Placeholder("x", kF32, {kAny, 64});
  const Output y = MatMul(x, Constant(RandomTensor({64, 64}, 0)));
  ASSERT_OK(internal::ExportOnnx(scratch / "m.onnx", {graph, {x}, {{"y", y}}}, /*max_bytes=*/4096));
  EXPECT_LT(scratch.Read("m.onnx").size(), 4096);
  const Tensor fed = RandomTensor({2, 64}, 1);
  EXPECT_TRUE(Close(Must(Must(Predictor::Load(scratch / "m.onnx")).Run({fed}))[0],
                    Value(y, {{x, fed}}), 1e-6));
  EXPECT_OK(RunPython(
      {"-c", "import sys, onnxruntime as o; o.InferenceSession(sys.argv[1])", scratch / "m.onnx"}));
}

TEST_F(ImportTest, BothFormatsOfTorchSaveGiveWeights) {
  const Output y = Constant(Tensor::Of<float>({1, 3}, {1, 10, 100})) | FullyConnected("fc", 2);
  for (const char* name : {"new.pth", "old.pth"}) {
    Session own = NewSession(graph);
    ASSERT_OK(LoadWeights(Made(name), own));
    EXPECT_THAT(ValuesOf(Must(own.Run({{y}}))[0]), ElementsAre(421, 532));
  }
  EXPECT_ERROR(LoadWeights(Made("whole.pth"), session), "holds no state_dict");
}

}  // namespace
}  // namespace belfry
