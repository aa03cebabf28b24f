// Runs and exports, called within other graphs.
#include "belfry/belfry.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

class Teacher final : public ModelDesc {
  InputSpecs Inputs() const override { return {{"x", kF32, {kAny, 3}}, {"y", kF32, {kAny, 1}}}; }
  Output BuildGraph(const TowerInputs& in) const override {
    const Output features =
        in["x"] | FullyConnected("fc0", 4) | BatchNorm("bn") | Tanh | Named("features");
    const Output gain = Constant(Tensor::Of<float>({4}, {1, 2, 3, 4}));
    return L2Loss(features * gain | FullyConnected("fc1", 1) | Named("answer"), in["y"]);
  }
};

class StoredModelTest : public testing::TestWithParam<std::string> {
 protected:
  StoredModelTest() {
    const DataFlow data = DataFlow::FromArrays({x, RandomTensor({8, 1}, 2)}).Batch(8).Repeat();
    InputSource input = Must(FeedInput(data, 0));
    RunFolder folder = Must(RunFolder::Open(scratch / "run"));
    EXPECT_OK(Train(teacher, input, folder, {.steps = 20, .monitors = {}}));
    EXPECT_OK(ExportModel(inference, scratch / "export", {{"answer", "features"}}));
  }

  // Whose cost is the square of the stored model's answer for a scaled input.
  Trainer StudentOf(const CallOptions& options,
                    Replication replication = Replication::kShared) const {
    const TowerFunc tower(
        {{"x", kF32, {kAny, 3}}}, [options, stored = Load()](const TowerInputs& in) {
          const Output scaled = in["x"] * GetWeight("scale", {}, {ConstantInit(1)});
          stored.Call("teacher", {{"x", scaled}}, "features", options);
          return std::vector{Mean(Square(
              stored.Call("teacher", {{"x", scaled}}, "answer", options) | Named("answer")))};
        });
    return {tower, {{"cost", {}, {Sgd(0.01)}}}, {CpuDevices(2), replication}};
  }

  StoredModel Load() const { return Must(StoredModel::Load(scratch / GetParam())); }

  const LogCapture quiet{[](std::string_view) {}};
  const Scratch scratch;
  const Tensor x = RandomTensor({8, 3}, 1);
  const Teacher model{};
  Trainer teacher =
      MultiGpuTrainer(model, {.optimizer = Adam(0.05), .average_decay = 0.8}, CpuDevices(2));
  const Inference inference = teacher.BuildInference();
};

TEST_P(StoredModelTest, GivesWhatItsInferenceTowerGaveAlsoOnceItIsStoredAgain) {
  const Tensor want = Must(inference.Run({x}, {"answer"}))[0];
  Trainer student = StudentOf({});
  EXPECT_TRUE(Close(Must(student.BuildInference().Run({x}, {"answer"}))[0], want, 1e-5));
  Trainer loaded =
      Must(Trainer::FromGraph(Must(ParseGraph(Must(SerializeGraph(student.graph())), AllOps()))));
  EXPECT_TRUE(Close(Must(loaded.BuildInference().Run({x}, {"answer"}))[0], want, 1e-5));
}

TEST_P(StoredModelTest, FrozenItPassesTheGradientOnAndStaysAsItIs) {
  Trainer student = StudentOf({});
  const auto before = Must(CopyVariables(student.session()));
  ASSERT_OK(student.Step({x}));
  const auto after = Must(CopyVariables(student.session()));
  for (const auto& [name, value] : before) {
    if (name.starts_with("teacher/")) {
      EXPECT_TRUE(value.SameBits(after.at(name))) << name;
    }
  }

  const auto cost_at = [&](double scale) {
    Tensor scaled = x.Clone();
    for (float& value : scaled.values<float>()) value *= scale;
    double sum = 0;
    for (const double answer : ValuesOf(Must(inference.Run({scaled}, {"answer"}))[0]))
      sum += answer * answer;
    return sum / 8;
  };
  EXPECT_NEAR((1 - after.at("scale").At(0)) / 0.01, (cost_at(1.01) - cost_at(0.99)) / 0.02, 2e-3);
}

TEST_P(StoredModelTest, TrainableItsWeightsLearnButNotItsConstants) {
  for (const Replication replication : {Replication::kShared, Replication::kCopied}) {
    Trainer student = StudentOf({.trainable = true}, replication);
    const auto before = Must(CopyVariables(student.session()));
    ASSERT_OK(student.Step({x}));
    int64_t learnt = 0;
    for (const auto& [name, value] : Must(CopyVariables(student.session()))) {
      if (name.starts_with("teacher/") && !value.SameBits(before.at(name)))
        learnt += value.num_elements();
    }
    // The export has batch norm folded into the first layer.
    EXPECT_EQ(learnt, (3 * 4 + 4) + (4 + 1) + (GetParam() == "run" ? 2 * 4 : 0));
  }
}

TEST_P(StoredModelTest, MistakesNameTheLineAndTheCause) {
  const StoredModel stored = Load();
  const Graph graph;
  const GraphScope scope(graph);
  const Output fed = Placeholder("fed", kF32, {kAny, 3});
  EXPECT_GRAPH_ERROR(stored.Call("a", {}, "answer"), Line());
  EXPECT_GRAPH_ERROR(stored.Call("a", {}, "answer"), "needs its input \"x\"");
  EXPECT_GRAPH_ERROR(stored.Call("a", {{"x", fed}}, "anser"), "nearest is \"answer\"");
  EXPECT_GRAPH_ERROR(stored.Call("a", {{"x", Concat({fed, fed}, 1)}}, "answer"),
                     "takes f32[?, 3] as \"x\", not f32[?, 6]");
  stored.Call("b", {{"x", fed}}, "answer");
  EXPECT_GRAPH_ERROR(stored.Call("b", {{"x", fed}}, "answer", {.trainable = true}),
                     "another scope");
  EXPECT_EQ(stored.Call("c", {{"features", Placeholder("cut", kF32, {5, 4})}}, "answer").shape(),
            Shape({5, 1}));
  EXPECT_ERROR(StoredModel::Load(scratch / "absent"), "absent");
  EXPECT_ERROR(StoredModel::Load(scratch / "run/checkpoint-20.safetensors"),
               "neither an export nor the weights of");
}

INSTANTIATE_TEST_SUITE_P(Files, StoredModelTest, testing::Values("run", "export"));

}  // namespace
}  // namespace belfry
