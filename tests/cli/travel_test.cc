// Graphs that travel: training from graph.pb alone, exports, and other readers.
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "belfry/belfry.h"
#include "belfry/data/subprocess.h"
#include "belfry/graph/graph_data.h"
#include "belfry/tests/cli/program.h"
#include "belfry/tests/interop/python.h"

namespace belfry {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

using TravelTest = ProgramTest;

TEST_F(TravelTest, AGraphAloneTrainsToTheSameBits) {
  const std::string schedules[] = {
      "",
      " --set trainer.schedule=alternating --set generator.period=2"
      " --set discriminator.accumulate=2 --set generator.average_decay=0.9"
      " --set trainer.replication=copied"};
  for (const std::string& schedule : schedules) {
    for (const char* folder : {"a", "b"}) std::filesystem::remove_all(scratch / folder);
    launcher = "./belfry";
    Expect(0, "train gan.yaml --logdir a --seed 5" + schedule);
    launcher = "./bare";
    Expect(0, "train --graph a/graph.pb --logdir b");
    ExpectSameFile("a/checkpoint-8.safetensors", "b/checkpoint-8.safetensors");
    ExpectSameFile("a/samples/step-0000008.png", "b/samples/step-0000008.png");
    launcher = "./belfry";
    Expect(0, "sample b --out b.png");
    ExpectSameFile("b.png", "b/samples/step-0000008.png");
  }
}

TEST_F(TravelTest, AGraphResumesAndValidatesOnOtherDevices) {
  Expect(0, "train classifier.yaml --logdir whole");
  Expect(0, "train classifier.yaml --logdir part --steps 20");
  launcher = "./bare";
  const std::string log =
      Expect(0, "train --graph part/graph.pb --resume --steps 40 --devices cpu:3");
  EXPECT_THAT(log, HasSubstr("test/accuracy"));
  EXPECT_THAT(log, Not(HasSubstr("Warning")));
  ExpectSameFile("whole/checkpoint-40.safetensors", "part/checkpoint-40.safetensors");
  const Graph moved = Must(LoadGraph(scratch / "part/graph.pb", AllOps()));
  for (const Operation& node : moved.operations()) ASSERT_EQ(node.device(), Cpu(3)) << node.name();

  Expect(0, "train --graph part/graph.pb --logdir gpus --devices sim:0,sim:1");
  EXPECT_THAT(Belfry("inspect gpus/graph.pb").out, HasSubstr("sim:1"));
  EXPECT_NEAR(LastNumber(scratch.Read("gpus/stats.jsonl"), "cost"),
              LastNumber(scratch.Read("whole/stats.jsonl"), "cost"), 1e-5);
}

// The file is the graph.pb of `train classifier.yaml --steps 0`.
TEST_F(TravelTest, AStoredGraphOfVersionOneStillTrains) {
  launcher = "./bare";
  Expect(0, "train --graph " + ProjectFile("tests/cli/run-v1.pb") +
                " --data data.npz --steps 40 --logdir a");
  EXPECT_EQ(LastNumber(scratch.Read("a/stats.jsonl"), "test/accuracy"), 1);
}

TEST_F(TravelTest, DamagedCollectionsGiveErrors) {
  const std::string stored = Must(internal::ReadFile("tests/cli/run-v1.pb", 1 << 20));
  RandomStream random(0);
  int refused = 0;
  for (int attempt = 0; attempt < 300; ++attempt) {
    const Graph graph = Must(ParseGraph(stored, AllOps()));
    auto& collections = graph.data().collections;
    auto& [nodes, numbers, texts] =
        std::next(collections.begin(), random.Below(collections.size()))->second;
    const auto damage = [&](auto& list, auto value) {
      list.resize(std::max<int64_t>(std::ssize(list) + random.Below(3) - 1, 0));
      if (!list.empty()) list[random.Below(list.size())] = value;
    };
    if (attempt % 3 == 0) damage(nodes, random.Below(graph.num_nodes()));
    if (attempt % 3 == 1) damage(numbers, random.Below(5) - 2);
    if (attempt % 3 == 2) damage(texts, "fc/W");
    absl::StatusOr<Trainer> trainer = Trainer::FromGraph(graph);
    if (!trainer.ok() || !trainer->Step({Tensor(kF32, {2, 8, 8, 1}), Tensor(kI32, {2})}).ok())
      ++refused;
  }
  EXPECT_GT(refused, 90);  // Other damage is harmless, or only changes names.
}

TEST_F(TravelTest, WhatIsBuiltIntoAGraphCannotChange) {
  Expect(0, "train gan.yaml --logdir a --steps 1");
  launcher = "./bare";
  for (const char* change : {"--towers 3", "--set width=8", "--set generator.learning_rate=1"}) {
    EXPECT_THAT(Expect(2, absl::StrCat("train --graph a/graph.pb --logdir b ", change)),
                HasSubstr("is built into the graph"));
  }
  EXPECT_THAT(Expect(2, "train --graph a/graph.pb --logdir b --set widht=8"),
              HasSubstr("unknown key"));
  EXPECT_THAT(Expect(2, "train --graph absent.pb"), HasSubstr("absent.pb"));
  EXPECT_FALSE(Exists("b"));
  Expect(0, "train gan.yaml --graph a/graph.pb --logdir b --set batch_size=4");

  ASSERT_OK(SaveGraph(Graph(), scratch / "empty.pb"));
  EXPECT_THAT(Expect(2, "train --graph empty.pb"), HasSubstr("not a trainer's"));
}

TEST_F(TravelTest, ARecipesOwnCodeIsUsedOrMissed) {
  Expect(0, "train doubler.yaml --logdir a");
  Expect(0, "train --graph a/graph.pb --logdir b");
  ExpectSameFile("a/checkpoint-16.safetensors", "b/checkpoint-16.safetensors");
  launcher = "./bare";
  EXPECT_THAT(Expect(2, "train --graph a/graph.pb --logdir c"), HasSubstr("has code of its own"));

  launcher = "./belfry";
  Expect(0, "train cropper.yaml --logdir d");
  launcher = "./bare";
  const std::string train = "train --graph d/graph.pb --logdir e";
  EXPECT_THAT(Expect(2, train), HasSubstr("has code of its own"));
  EXPECT_THAT(Expect(0, train + " --set trainer.without_recipe=true"), HasSubstr("goes without"));
}

TEST_F(TravelTest, AnEditedGraphStaysTheRunsGraph) {
  const std::string keys = " --set data.holdout=0.2 --set samples.count=0";
  Expect(0, "train gan.yaml --logdir plain" + keys);
  std::string text;
  const std::string printed = Belfry("inspect plain/graph.pb --text").out;
  for (const std::string_view line : absl::StrSplit(printed, '\n')) {
    if (line.starts_with("length:") || line.starts_with("crc32c:")) continue;
    absl::StrAppend(&text, absl::StrReplaceAll(line, {{"op: \"Tanh\"", "op: \"Sigmoid\""}}), "\n");
  }
  scratch.Write("edited.pbtxt", text);
  Expect(0, "train --graph edited.pbtxt --logdir through");
  Expect(0, "train --graph edited.pbtxt --logdir a --steps 2");
  Expect(0, "train a --resume --steps 5");
  Expect(0, "train gan.yaml --logdir a --resume" + keys);
  ExpectSameFile("a/checkpoint-8.safetensors", "through/checkpoint-8.safetensors");
  EXPECT_THAT(Expect(2, "train a --resume --set generator.learning_rate=1"),
              HasSubstr("built into"));

  // A sigmoid gives the light half of the greys.
  launcher = "./bare";
  Expect(0, "sample a --out a.npy");
  EXPECT_GT(Must(ReadNpy(scratch / "a.npy")).At(0), 170);
  Expect(0, "eval a");

  launcher = "./belfry";
  Expect(0, "sample a --out a.npy --set trainer.stored_graph=false");
  EXPECT_LT(Must(ReadNpy(scratch / "a.npy")).At(0), 170);
  EXPECT_THAT(Expect(0, "eval plain"), Not(HasSubstr("builds other ops")));
  const std::string edited = scratch.Read("a/graph.pb");
  Expect(0, "train a --resume --steps 9 --set trainer.stored_graph=false");
  EXPECT_TRUE(scratch.Read("a/graph-earlier-1.pb") == edited);
  Expect(0, "train a --resume --steps 10");
  EXPECT_FALSE(Exists("a/graph-earlier-2.pb"));
}

TEST_F(TravelTest, AGraphHoldsNoAbsolutePathButFindsItsDataBesideItsRun) {
  std::filesystem::create_directory(scratch / "secret");
  std::filesystem::rename(scratch / "data.npz", scratch / "secret/data.npz");
  Expect(0, "train classifier.yaml --steps 0 --logdir secret/base --data secret/data.npz");
  const std::string secret = scratch / "secret";
  Expect(0, absl::StrCat("train classifier.yaml --logdir a --data ", secret,
                         "/data.npz --set fine_tune.path=", secret, "/base"));
  Expect(0, "train --graph a/graph.pb --logdir b");
  ExpectSameFile("a/checkpoint-40.safetensors", "b/checkpoint-40.safetensors");
  for (const char* file : {"a.belfry", "a.onnx"}) Expect(0, absl::StrCat("export a --out ", file));
  for (const char* file : {"a/graph.pb", "b/graph.pb", "a.belfry", "a.onnx"}) {
    EXPECT_EQ(scratch.Read(file).find("secret"), std::string::npos) << file;
  }
  EXPECT_NE(scratch.Read("a/graph.pb").find("/W$"), std::string::npos);
}

TEST_F(TravelTest, InspectShowsMemoryAndPlacement) {
  Expect(0, "train gan.yaml --logdir a --steps 1 --set width=64");
  const std::string report = Belfry("inspect a/graph.pb").out;
  EXPECT_THAT(report, ContainsRegex("gen/fc/W +cpu:0 +the first of equally loaded"));
  EXPECT_THAT(report,
              ContainsRegex("cpu:1 +least loaded: it held 0 elements, and the fullest 3072"));
  EXPECT_THAT(report, ContainsRegex("\ncpu:0( +[0-9]+\\.[0-9]){4}\n"));
  EXPECT_THAT(report, HasSubstr("for a batch of [10, 8, 8, 1]"));
}

TEST_F(TravelTest, GraphvizDrawsAGraph) {
  Expect(0, "train gan.yaml --logdir a --steps 1");
  scratch.Write("a.dot", Belfry("inspect a/graph.pb --dot").out);
  const auto dot = std::filesystem::path(std::getenv("BELFRY_TEST_PYTHON")).replace_filename("dot");
  ASSERT_OK(internal::RunProgram({dot, "-Tplain", "a.dot"}, scratch.path(), scratch / "drawn"));
  const std::string drawn = scratch.Read("drawn");
  EXPECT_THAT(drawn, ContainsRegex("tower1/discrim/conv0[^\n]* on cpu:1[^\n]*#fce5cd"));
  EXPECT_THAT(drawn, Not(HasSubstr("Warning")));
}

TEST_F(TravelTest, PythonReadsAGraphByTheManualsRecipe) {
  Expect(0, "train gan.yaml --logdir run --steps 1");
  const std::string page = Must(internal::ReadFile("docs/graph-files.md", 1 << 20));
  const size_t start = page.find("```python\n") + 10;
  const std::string recipe = page.substr(start, page.find("```", start) - start);
  ASSERT_OK(internal::RunProgram({ProjectFile("external/conda/protoc"), "-I" + ProjectFile("proto"),
                                  "--python_out=.", "graph.proto"},
                                 scratch.path(), scratch / "log"));
  const std::string printed = Must(
      RunPython({"-c", "import os, sys; os.chdir(sys.argv[1]); sys.path.append('.')\n" + recipe,
                 scratch.path()}));
  EXPECT_THAT(printed, HasSubstr("gen/fc/W [3, 64] cpu:0"));
}

TEST_F(TravelTest, WeightsLoadFromAnNpzThatAlsoHoldsStrings) {
  ASSERT_OK(RunPython({"-c",
                       "import sys, numpy as np; np.savez(sys.argv[1], names=np.array(['cat']), "
                       "**{'fc/b': np.float32([7])})",
                       scratch / "weights.npz"}));
  Expect(0, "train classifier.yaml --logdir a --steps 0 --set fine_tune.path=weights.npz");
  EXPECT_EQ(Must(ReadNewestCheckpoint(scratch / "a"))->variables.at("fc/b").At(0), 7);
}

TEST_F(TravelTest, ShortEpochsDoNotFloodTheEventsWithHistograms) {
  Expect(0,
         "train classifier.yaml --logdir a --steps 600 --set steps_per_epoch=1"
         " --set validation.enabled=false");
  int histograms = 0;
  for (const auto& file : std::filesystem::directory_iterator(scratch / "a")) {
    const std::string name = file.path().filename();
    if (!name.starts_with("events.")) continue;
    const std::vector<std::string> parts = absl::StrSplit(scratch.Read("a/" + name), "fc/W");
    histograms += static_cast<int>(parts.size()) - 1;
  }
  // The graph in that file names the variable some dozens of times too.
  EXPECT_THAT(histograms, testing::AllOf(testing::Gt(5), testing::Lt(300)));
}

TEST_F(TravelTest, ExportWritesWhatAPredictorLoads) {
  Expect(0, "train gan.yaml --logdir a");
  EXPECT_THAT(Expect(0, "export a --out out/gan.belfry"), HasSubstr("Inputs: z f32[?, 3]\n"));
  const Predictor predictor = Must(Predictor::Load(scratch / "out/gan.belfry"));
  EXPECT_EQ(Must(predictor.Run({Tensor(kF32, {5, 3})}))[0].shape(), Shape({5, 8, 8, 1}));

  launcher = "./bare";
  const std::string report = Belfry("inspect out/gan.belfry").out;
  EXPECT_THAT(report, ContainsRegex("samples +f32"));
  for (const char* op : {"Assign", "Rsqrt", "ScaledDifference", "Conv2DFilterGrad"})
    EXPECT_THAT(report, Not(HasSubstr(op)));

  launcher = "./belfry";
  EXPECT_THAT(Expect(0, "export a --out d.belfry --outputs d_loss,samples"),
              HasSubstr("Inputs: image f32[?, 8, 8, 1], z"));
  EXPECT_THAT(Expect(2, "export a --out d.onnx --outputs smaples"),
              HasSubstr("nearest is \"samples\""));
  EXPECT_FALSE(Exists("d.onnx"));
}

TEST_F(TravelTest, TellsItsVersion) {
  EXPECT_EQ(Belfry("--version").out, absl::StrCat("belfry ", kVersion, "\n"));
  EXPECT_THAT(Belfry("--help").out, HasSubstr("tensorpack"));
}

}  // namespace
}  // namespace belfry
