// Every configuration of every example takes two steps on two towers, and is then exported.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "belfry/tests/examples/configurations.h"
#include "belfry/tests/serving/onnx_runtime.h"
#include "belfry/tests/support/tensors.h"
#include "example_test.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;

class ConfigurationTest : public ExampleTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(ConfigurationTest, TakesTwoStepsOnTwoTowersAndExports) {
  ASSERT_TRUE(fs::exists(GetParam())) << "Add its folder to tests/examples/BUILD.bazel.";
  const std::string data = WriteDataFor(GetParam(), scratch.path()).filename();
  // Among AlexNet's millions of activations, two runtimes' rounding errors tip a few over a
  // quantizer's step. The small DoReFa-Net compares quantized activations.
  const std::string bits = GetParam().ends_with("/alexnet.yaml") ? " --set bits=1,32,6" : "";
  ASSERT_OK(Belfry("train " + GetParam() + " --data " + data + bits +
                   " --logdir run --steps 2 --towers 2 --set batch_size=4"
                   " --set samples.count=2 --set log.every=1"));

  EXPECT_EQ(CheckpointOf("run", 2).step, 2);
  EXPECT_EQ(Logged("run", "step"), 2);
  ASSERT_OK(Belfry("inspect run/graph.pb"));
  EXPECT_THAT(scratch.Read("output"), ::testing::HasSubstr("tower1/"));

  ASSERT_OK(Belfry("export run --out model.belfry"));
  ASSERT_OK(Belfry("export run --out model.onnx"));
  const Predictor predictor = Must(Predictor::Load(scratch / "model.belfry"));
  Datapoint batch;
  NamedArrays inputs;
  for (const InputSpec& input : predictor.inputs()) {
    Shape shape = input.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == kAny)
        shape[axis] = axis == 0 ? 2 : absl::StrContains(GetParam(), "pix2pix") ? 256 : 48 * axis;
    }
    inputs[input.name] = batch.emplace_back(RandomTensor(
        shape, 0, IsFloat(input.dtype) ? -1 : 0, IsFloat(input.dtype) ? 1 : 2, input.dtype));
  }
  const std::vector<Tensor> ours = Must(predictor.Run(batch));
  const NamedArrays theirs = RunOnnx({{scratch / "model.onnx", inputs}}).begin()->second;
  ASSERT_OK(Belfry("predict model.onnx model.in.npz --out again.npz"));
  const NamedArrays imported = Must(ReadNpz(scratch / "again.npz"));
  for (size_t i = 0; i < ours.size(); ++i) {
    const std::string& name = predictor.outputs()[i].name;
    EXPECT_TRUE(Close(theirs.at(name), ours[i], 1e-4)) << name;
    EXPECT_TRUE(Close(imported.at(name), ours[i], 1e-4)) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Examples, ConfigurationTest, ::testing::ValuesIn(Configurations()),
                         [](const ::testing::TestParamInfo<std::string>& test) {
                           const fs::path path = test.param;
                           std::string name = path.parent_path().filename() / path.stem();
                           std::ranges::replace_if(name, std::not_fn(absl::ascii_isalnum), '_');
                           return name;
                         });

}  // namespace
}  // namespace belfry
