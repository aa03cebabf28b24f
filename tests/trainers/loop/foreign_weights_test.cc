// Fine-tuning from what other programs wrote. A network is computed here by hand, with channels
// first as PyTorch would, and the loaded graph must give the same.
#include <cmath>
#include <random>

#include "absl/strings/str_replace.h"
#include "belfry/backends/backends.h"
#include "belfry/formats/npz.h"
#include "belfry/formats/safetensors.h"
#include "belfry/layers/embedding.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/losses.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/pointwise.h"
#include "belfry/layers/spectral_norm.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/trainers/loop/weights.h"
#include "rig.h"

namespace belfry {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<double> ValuesIn(const Tensor& tensor) {
  const Tensor wide = tensor.Cast(kF64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

auto AreClose(const std::vector<double>& values) {
  return testing::Pointwise(testing::DoubleNear(1e-4), values);
}

// weight [out, in] times x.
std::vector<double> Linear(const Tensor& weight, const std::vector<double>& x) {
  std::vector<double> y(weight.shape()[0]);
  for (int64_t i = 0; i < weight.num_elements(); ++i)
    y[i / x.size()] += weight.At(i) * x[i % x.size()];
  return y;
}

// From [positions, channels] to [channels, positions].
std::vector<double> ChannelsFirst(const std::vector<double>& picture, size_t channels) {
  std::vector<double> result(picture.size());
  for (size_t i = 0; i < picture.size(); ++i) {
    result[i % channels * (picture.size() / channels) + i / channels] = picture[i];
  }
  return result;
}

class ForeignWeightsTest : public LoopTest {
 protected:
  Tensor Noise(const Shape& shape) {
    Tensor noise(kF32, shape);
    for (float& value : noise.values<float>())
      value = std::uniform_real_distribution(0.5F, 1.5F)(random_);
    return noise;
  }
  Output Given(const Tensor& value) {
    return feeds_.emplace_back(Placeholder("x", value.dtype(), value.shape()), value).node;
  }
  absl::StatusOr<WeightReport> Load(const WeightOptions& options = {}) {
    BELFRY_RETURN_IF_ERROR(WriteSafetensors(scratch / "model.safetensors", {file}));
    return LoadWeights(scratch / "model.safetensors", session, options);
  }
  std::vector<double> Eval(const Output& y) {
    return ValuesIn(Must(session.Run({{y}, {}, feeds_}))[0]);
  }
  std::vector<double> Stored(std::string_view name) {
    return ValuesIn(Must(session.Get(Must(graph.FindVariable(name)))));
  }

  Graph graph;
  GraphScope scope{graph};
  Session session = NewSession(graph);
  std::map<std::string, Tensor> file;

 private:
  std::mt19937 random_{1};
  std::vector<Feed> feeds_;
};

TEST_F(ForeignWeightsTest, ADenseLayerAfterAFlattenedPicture) {
  const Tensor picture = Noise({1, 2, 3, 4});
  const Tensor extra = Noise({1, 5});
  const Output x = Given(picture);
  const Output flat = x | Flatten | BatchNorm("bn", {.mode = BatchNormMode::kFrozen, .epsilon = 0});
  const Output joined = Concat({Given(extra), flat | Relu}, 1) | FullyConnected("joined", 2);
  const Output direct = x | FullyConnected("direct", 24);
  const Output ported = x | Transpose({0, 3, 1, 2}) | FullyConnected("ported", 24);
  Gradient(Square(joined) + Sum(direct), x);
  file = {{"bn.weight", Noise({24})},
          {"joined.weight", Noise({2, 29})},
          {"direct.weight", Noise({24, 24})}};
  file["ported.weight"] = file["direct.weight"];
  ASSERT_OK(Load());

  const std::vector<double> theirs = ChannelsFirst(ValuesIn(picture), 4);
  EXPECT_THAT(Eval(direct), AreClose(Linear(file["direct.weight"], theirs)));
  EXPECT_THAT(Eval(ported), AreClose(Linear(file["direct.weight"], theirs)));
  std::vector<double> features = ValuesIn(extra);
  for (int i = 0; i < 24; ++i) features.push_back(theirs[i] * file["bn.weight"].At(i));
  EXPECT_THAT(Eval(joined), AreClose(Linear(file["joined.weight"], features)));
}

TEST_F(ForeignWeightsTest, ADenseLayerThatMakesAPictureAndAPixelShuffle) {
  const Tensor z = Noise({1, 3});
  const Output small = Given(z) | FullyConnected("fc", 2 * 2 * 3) | Reshape({-1, 2, 2, 3});
  const Output large = small | Conv2D("conv", 8, {.kernel = 1}) | DepthToSpace(2);
  file = {{"fc.weight", Noise({12, 3})},
          {"fc.bias", Noise({12})},
          {"conv.weight", Noise({8, 3, 1, 1})}};
  ASSERT_OK(Load());

  std::vector<double> planes = Linear(file["fc.weight"], ValuesIn(z));
  for (int i = 0; i < 12; ++i) planes[i] += file["fc.bias"].At(i);
  EXPECT_THAT(ChannelsFirst(Eval(small), 3), AreClose(planes));
  std::vector<double> shuffled(2 * 4 * 4);
  for (int pixel = 0; pixel < 4; ++pixel) {
    const std::vector<double> deep =
        Linear(file["conv.weight"], {planes[pixel], planes[4 + pixel], planes[8 + pixel]});
    for (int c = 0; c < 8; ++c) {
      shuffled[(c / 4 * 4 + pixel / 2 * 2 + c / 2 % 2) * 4 + pixel % 2 * 2 + c % 2] = deep[c];
    }
  }
  EXPECT_THAT(ChannelsFirst(Eval(large), 2), AreClose(shuffled));
}

TEST_F(ForeignWeightsTest, AnOrderThatNoWeightsMakeUpForIsRefused) {
  const Output z = Given(Noise({1, 3}));
  Concat({z | FullyConnected("a", 4), z | FullyConnected("b", 4)}, 1) | Reshape({-1, 2, 2, 2}) |
      Conv2D("conv", 1);
  Sum(GetWeight("unknown/W", {3, 3}));
  file = {{"a.weight", Noise({4, 3})}, {"unknown.weight", Noise({3, 3})}};
  EXPECT_ERROR(Load(), "\"a/W\": the model flattens or shuffles channels");
  EXPECT_ERROR(Load(), "\"unknown/W\": the model neither multiplies by this square matrix");
}

TEST_F(ForeignWeightsTest, ASquareEmbeddingPReLUAndWrappers) {
  Given(Tensor::Of<int32_t>({1}, {1})) | Embedding("text/table", 3, 3) | PReLU("act") |
      FullyConnected("out", 1);
  file = {{"module.text._orig_mod.table.weight", Noise({3, 3})},
          {"module.act.weight", Noise({1})},
          {"module.head.bias", Noise({1})}};
  EXPECT_THAT(Must(Load({.renames = {{"head.", "out."}}})).extra, IsEmpty());
  EXPECT_EQ(Stored("text/table/W"), ValuesIn(file["module.text._orig_mod.table.weight"]));
  EXPECT_EQ(Stored("act/alpha"), ValuesIn(file["module.act.weight"]));
  EXPECT_EQ(Stored("out/b"), ValuesIn(file["module.head.bias"]));
}

TEST_F(ForeignWeightsTest, SpectralNormWithAndWithoutItsVectors) {
  const Output identity = Given(Tensor::Of<float>({2, 2}, {1, 0, 0, 1}));
  const RemapVariables normalized(SpectralNorm("^(old|new|bare)/"));
  const auto dense = [&](const char* name) {
    return identity | FullyConnected(name, 2, {.bias = false});
  };
  const std::vector<Output> outputs = {dense("old"), dense("new"), dense("bare"), dense("plain")};
  // Its largest singular value is 3 sqrt 5.
  const Tensor weight = Tensor::Of<float>({2, 2}, {3, 0, 4, 5});
  const Tensor u = Tensor::Of<double>({2}, {1 / std::sqrt(10), 3 / std::sqrt(10)});
  const Tensor v = Tensor::Full(kF32, {2}, std::sqrt(0.5));
  file = {{"bare.weight", weight},
          {"new.parametrizations.weight.original", weight},
          {"new.parametrizations.weight.0._u", u},
          {"new.parametrizations.weight.0._v", v}};
  for (const std::string name : {"old", "plain"}) {
    file.insert(
        {{name + ".weight_orig", weight}, {name + ".weight_u", u}, {name + ".weight_v", v}});
  }
  const WeightReport report = Must(Load());
  EXPECT_THAT(report.missing, IsEmpty());
  EXPECT_THAT(report.extra, IsEmpty());
  EXPECT_THAT(Stored("old/W/u"), AreClose(ValuesIn(u)));
  const double unit = 1 / std::sqrt(45);
  for (const Output& y : outputs)
    EXPECT_THAT(Eval(y), AreClose({3 * unit, 4 * unit, 0, 5 * unit})) << y.name();
}

TEST_F(ForeignWeightsTest, ShardsLoadByTheirIndexByAnyOfThemOrByTheirFolder) {
  Given(Noise({1, 2})) | FullyConnected("fc", 3);
  ASSERT_OK(
      WriteSafetensors(scratch / "m-00001-of-00002.safetensors", {{{"fc.weight", Noise({3, 2})}}}));
  ASSERT_OK(
      WriteSafetensors(scratch / "m-00002-of-00002.safetensors", {{{"fc.bias", Noise({3})}}}));
  const std::string index = R"({"weight_map": {"fc.weight": "m-00001-of-00002.safetensors",
                                               "fc.bias": "m-00002-of-00002.safetensors"}})";
  for (const auto& path : {scratch.Write("m.safetensors.index.json", index),
                           scratch / "m-00002-of-00002.safetensors", scratch.path()}) {
    EXPECT_THAT(Must(LoadWeights(path, session)).loaded, ElementsAre("fc/W", "fc/b")) << path;
  }
  const auto with_index = [&](const std::string& text) {
    return LoadWeights(scratch.Write("i.json", text), session);
  };
  EXPECT_ERROR(with_index("[1"), "not an index of shards");
  EXPECT_ERROR(with_index(std::string(100'000, '[')), "not an index of shards");
  EXPECT_ERROR(with_index(R"({"weight_map": {"a": "../b"}})"), "a file beside it");
  std::filesystem::remove(scratch / "m-00001-of-00002.safetensors");
  EXPECT_ERROR(with_index(index), "m-00001-of-00002.safetensors");
}

TEST_F(ForeignWeightsTest, AnArrayOfAnotherDtypeMattersOnlyIfItIsWanted) {
  Given(Noise({1, 2})) | FullyConnected("fc", 3);
  const auto with_float8 = [&](const std::string& name) {
    file = {{"fc.bias", Noise({3})}, {name, Tensor(kI32, {3, 2})}};
    EXPECT_OK(WriteSafetensors(scratch / "w", {file}));
    return LoadWeights(scratch.Write("w", absl::StrReplaceAll(scratch.Read("w"), {{"I32", "F8_"}})),
                       session);
  };
  EXPECT_THAT(Must(with_float8("scales")).extra, ElementsAre("scales"));
  EXPECT_ERROR(with_float8("fc.weight"), "\"fc/W\": the dtype \"F8_\" is not supported");
}

TEST_F(ForeignWeightsTest, WhatHoldsNoWeightsIsCalledWhatItIs) {
  Given(Noise({1, 2})) | FullyConnected("fc", 3);
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 4\n";
  EXPECT_ERROR(LoadWeights(scratch.Write("w.safetensors", pointer), session), "LFS");
  EXPECT_ERROR(LoadWeights(scratch.Write("w.pth", "PK\3\4 w/data.pkl"), session),
               "truncated or corrupted zip");
  file = {{"fc.bias", Noise({3})}};
  EXPECT_ERROR(Load({.exclude = "^head/"}), "the pattern \"^head/\" matches no variable");
}

TEST_F(ForeignWeightsTest, ACheckpointThatPythonChangedAndSavedAgain) {
  Given(Noise({1, 2})) | FullyConnected("fc", 1);
  ASSERT_OK(WriteCheckpoint(scratch / "own",
                            {.variables = {{"fc/b", Tensor::Full(kF32, {1}, 1)}}, .step = 7}));
  std::string changed = scratch.Read("own");
  changed.back() = 0x40;  // Makes the bias 4.
  EXPECT_ERROR(LoadWeights(scratch.Write("damaged", changed), session), "checksum does not match");
  const std::string reordered = absl::StrReplaceAll(
      changed, {{R"("seed":"0")", R"("step":"7")"}, {R"("step":"7")", R"("seed":"0")"}});
  ASSERT_OK(LoadWeights(scratch.Write("reordered", reordered), session));
  EXPECT_THAT(Stored("fc/b"), ElementsAre(4));
  ASSERT_OK(WriteSafetensors(scratch / "sorted", Must(ReadSafetensors(scratch / "own"))));
  ASSERT_OK(LoadWeights(scratch / "sorted", session));
  EXPECT_THAT(Stored("fc/b"), ElementsAre(1));
}

using AveragedWeightsTest = LoopTest;

TEST_F(AveragedWeightsTest, FineTuningStartsFromWhatInferenceUsed) {
  const Datapoint batch = *Must(batches.Get(0)).value;
  const auto errors = [&](Trainer& trainer) {
    return ValuesIn(Must(trainer.BuildInference().Run(batch, {"error"}))[0]);
  };
  for (const int steps : {0, 30}) {
    Trainer earlier = NewTrainer(CpuDevices(2), 5);
    const std::string name = absl::StrCat("run", steps);
    ASSERT_OK(Run(name, earlier, {.steps = steps, .seed = 5}));
    Trainer averaging = NewTrainer();
    Trainer plain = SimpleTrainer(model, {Sgd(0.1)});
    for (Trainer* trainer : {&averaging, &plain}) {
      const WeightReport report =
          Must(LoadWeights(CheckpointPath(scratch / name, steps), trainer->session()));
      EXPECT_EQ(report.from_averages, steps > 0);
      EXPECT_THAT(report.missing, IsEmpty());
      EXPECT_THAT(errors(*trainer), AreClose(errors(earlier)));
    }
  }
}

TEST_F(AveragedWeightsTest, ACheckpointWithStateForAFrozenVariableResumes) {
  const auto trainer_of = [](bool is_frozen) {
    const auto tower = [is_frozen](const TowerInputs& in) {
      const Output body = in["x"] | FullyConnected("body", 2);
      const Output cost = Mean((is_frozen ? StopGradient(body) : body) | FullyConnected("head", 1));
      return std::vector{cost + RegularizeCost("/W$", L2Regularizer(1))};
    };
    return Trainer({{{"x", kF32, {kAny, 2}}}, tower},
                   {{"o", {}, {.optimizer = Adam(0.1), .average_decay = 0.9}}});
  };
  const Checkpoint stored{Must(CopyVariables(trainer_of(false).session()))};
  ASSERT_TRUE(stored.variables.contains("optimize/o/body/W/m"));
  EXPECT_OK(RestoreVariables(stored, trainer_of(true).session()));
}

TEST_F(AveragedWeightsTest, TrainRefusesStepsPastADecayToZero) {
  Trainer trainer = SimpleTrainer(model, {Sgd(CosineRate({.peak = 0.1, .steps = 5}))});
  EXPECT_ERROR(Run("run", trainer, {.steps = 9}), "decays to 0 at step 5");
  EXPECT_EQ(Must(trainer.global_step()), 0);
}

}  // namespace
}  // namespace belfry
