// Exports against the inference towers that they were made from.
#include <thread>

#include "belfry/belfry.h"
#include "belfry/formats/safetensors_internal.h"
#include "belfry/serving/export_file.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

// Has every way into a folded product, and some that must not fold.
class Net final : public ModelDesc {
  InputSpecs Inputs() const override {
    return {{"image", kF32, {kAny, kAny, kAny, 2}}, {"label", kI32, {kAny}}};
  }

  Output BuildGraph(const TowerInputs& in) const override {
    const RemapVariables normalized(SpectralNorm("^conv/W$"));
    const Output shared = in["image"] | Conv2D("conv", 4, {.stride = 2}) | BatchNorm("bn0");
    const Output large = ((shared | BatchNorm("unfolded")) + shared) | Relu |
                         Conv2DTranspose("deconv", 6, {.kernel = 4, .stride = 2, .groups = 2}) |
                         BatchNorm("bn1") | Named("picture");
    const Output logits = large | GlobalAvgPool | FullyConnected("fc", 12) | Reshape({-1, 3, 4}) |
                          BatchNorm("bn2") | Flatten | Named("logits");
    return Mean(SoftmaxCrossEntropy(logits, in["label"]));
  }
};

class PredictorTest : public testing::Test {
 protected:
  PredictorTest() {
    for (int step = 0; step < 5; ++step) {
      EXPECT_OK(trainer.Step(
          {RandomTensor({4, 6, 6, 2}, step, 0, 3), Tensor::Of<int32_t>({4}, {0, 5, 7, 11})}));
    }
    EXPECT_OK(ExportModel(inference, path, {names}));
  }

  const LogCapture quiet{[](std::string_view) {}};
  const Net net{};
  Trainer trainer = SimpleTrainer(net, {.optimizer = Adam(0.1), .average_decay = 0.5});
  const Inference inference = trainer.BuildInference();
  const std::vector<std::string> names = {"picture", "logits"};
  const Scratch scratch;
  const std::filesystem::path path = scratch / "net.belfry";
};

TEST_F(PredictorTest, AgreesAtAnyBatchAndPictureSize) {
  for (const DeviceName& device : {Cpu(0), DeviceName{"sim", 1}}) {
    const Predictor predictor = Must(Predictor::Load(path, {device}));
    ASSERT_EQ(predictor.inputs().size(), 1);
    EXPECT_EQ(predictor.outputs()[1].name, "logits");
    for (const Shape& shape : {Shape{1, 1, 1, 2}, Shape{3, 9, 14, 2}, Shape{17, 5, 2, 2}}) {
      const Datapoint batch = {RandomTensor(shape, 7)};
      const std::vector<Tensor> got = Must(predictor.Run(batch));
      const std::vector<Tensor> want = Must(inference.Run(batch, names));
      for (size_t i = 0; i < names.size(); ++i)
        EXPECT_TRUE(Close(got[i], want[i], 1e-5)) << names[i] << shape.ToString();
    }
  }
}

TEST_F(PredictorTest, HoldsNoTrainingOpAndFoldsBatchNorm) {
  const internal::FrozenGraph frozen = Must(internal::ReadExport(path));
  std::map<std::string, int> ops;
  for (const Operation& node : frozen.graph.operations()) ++ops[node.op()];
  EXPECT_EQ(ops["ScaledDifference"], 1);
  EXPECT_EQ(ops["MatMul"], 1);
  for (const char* op : {"Assign", "Read", "Rsqrt", "Select", "Gather", "Identity"})
    EXPECT_EQ(ops[op], 0) << op;
}

TEST_F(PredictorTest, ServesSeveralThreadsAtOnce) {
  const Predictor predictor = Must(Predictor::Load(path));
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    const Datapoint batch = {RandomTensor({thread + 1, 6, 4, 2}, thread)};
    threads.emplace_back([predictor, batch, want = Must(predictor.Run(batch))[1]] {
      for (int i = 0; i < 20; ++i) EXPECT_TRUE(Must(predictor.Run(batch))[1].SameBits(want));
    });
  }
}

TEST_F(PredictorTest, RefusesWrongInputsAndFiles) {
  const Predictor predictor = Must(Predictor::Load(path));
  EXPECT_ERROR(predictor.Run({}), "takes 1 inputs, not 0");
  EXPECT_ERROR(predictor.Run({Tensor(kF32, {1, 4, 4, 3})}), "\"image\": it takes f32[?, ?, ?, 2]");
  EXPECT_ERROR(Predictor::Load(path, {{"tpu", 0}}), "there is no such device");

  std::string bytes = scratch.Read("net.belfry");
  bytes[bytes.size() / 2] ^= 1;
  EXPECT_ERROR(Predictor::Load(scratch.Write("damaged", bytes)), "damaged");
  ASSERT_OK(WriteCheckpoint(scratch / "checkpoint", {}));
  EXPECT_ERROR(Predictor::Load(scratch / "checkpoint"), "not an exported model");
  TensorFile newer = Must(internal::ReadChecksummedSafetensors(path));
  newer.metadata[internal::kExportKey] = absl::StrCat(internal::kExportFormatVersion + 1);
  ASSERT_OK(internal::WriteChecksummedSafetensors(scratch / "newer", newer));
  EXPECT_ERROR(Predictor::Load(scratch / "newer"), "needs a newer Belfry");
}

TEST_F(PredictorTest, TellsPublishedWeightsFromADamagedExport) {
  ASSERT_OK(
      WriteSafetensors(scratch / "plain", {.tensors = {{"fc.weight", Tensor(kF32, {2, 2})}}}));
  EXPECT_ERROR(Predictor::Load(scratch / "plain"), "holds only weights");
  EXPECT_ERROR(Predictor::Load(scratch.Write("net.pth", "PK, as a zip file begins")),
               "holds only weights");
  EXPECT_TRUE(absl::IsNotFound(Predictor::Load(scratch / "absent.pth").status()));
  ASSERT_OK(
      WriteSafetensors(scratch / "rewritten", Must(internal::ReadChecksummedSafetensors(path))));
  EXPECT_ERROR(Predictor::Load(scratch / "rewritten"), "it has no checksum");
}

// The file computes relu(x [[1, 2], [3, -4]] + [0.5, 1]).
TEST(StoredExport, OfVersionOneStillPredicts) {
  const Predictor predictor = Must(Predictor::Load("tests/serving/export-v1.belfry"));
  EXPECT_THAT(ValuesOf(Must(predictor.Run({Floats({2, 2}, {1, 0, 1, 1})}))[0]),
              AreNear({1.5, 3, 4.5, 0}));
}

}  // namespace
}  // namespace belfry
