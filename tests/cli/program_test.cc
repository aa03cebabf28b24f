#include <set>

#include "absl/strings/str_split.h"
#include "belfry/base/text.h"
#include "belfry/formats/image.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/safetensors.h"
#include "belfry/graph/builder.h"
#include "belfry/graph/graph_file.h"
#include "belfry/graph/scopes.h"
#include "belfry/tests/cli/program.h"
#include "belfry/tests/interop/python.h"
#include "belfry/trainers/loop/run_folder.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

using TrainCommandTest = ProgramTest;

TEST_F(TrainCommandTest, FillsTheRunFolder) {
  const Outcome outcome = Belfry("train gan.yaml");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  for (const char* file : {"config.yaml", "graph.pb", "checkpoint-8.safetensors", "stats.jsonl",
                           "samples/step-0000005.png", "samples/step-0000008.png"}) {
    EXPECT_TRUE(Exists(absl::StrCat("train_log/gan/", file))) << file;
  }
  EXPECT_EQ(outcome.out, "");
  EXPECT_EQ(scratch.Read("train_log/gan/log.txt"), outcome.err);
  EXPECT_THAT(outcome.err, AllOf(ContainsRegex("gen/fc/W .* cpu:0"), Not(HasSubstr("\r")),
                                 ContainsRegex("step 8/8  g_loss .* images/s"),
                                 ::testing::EndsWith("samples are in train_log/gan/samples.\n")));
}

TEST_F(TrainCommandTest, ItsConfigYamlRepeatsTheRunToTheByte) {
  Expect(0, "train gan.yaml --logdir a --seed 5 --steps 6 --set generator.beta1=0.25");
  Expect(0, "train a/config.yaml --logdir b");
  Expect(0, "train a/config.yaml --logdir c --seed 6");
  EXPECT_EQ(scratch.Read("a/config.yaml"), scratch.Read("b/config.yaml"));
  const std::string first = scratch.Read("a/checkpoint-6.safetensors");
  EXPECT_TRUE(scratch.Read("b/checkpoint-6.safetensors") == first);
  EXPECT_FALSE(scratch.Read("c/checkpoint-6.safetensors") == first);
}

TEST_F(TrainCommandTest, TakesAStoredConfigurationOfVersionOne) {
  Expect(0, "train " + ProjectFile("tests/cli/config-v1.yaml") + " --steps 2 --data data.npz");
}

TEST_F(TrainCommandTest, EveryTrainingKeyChangesTheWeights) {
  const std::string plain = "--set generator.optimizer=sgd";
  std::set<std::string> results;
  int runs = 0;
  for (const std::string& flags : std::vector<std::string>{
           "",
           "--set trainer.aggregation=async",
           "--set trainer.schedule=alternating",
           "--towers 1",
           "--set data.flip=true",
           "--set generator.optimizer=momentum",
           "--set generator.optimizer=rmsprop",
           "--set generator.optimizer=adam",
           "--set generator.optimizer=adamw",
           "--set generator.optimizer=adamw --set generator.weight_decay=9",
           ("--set generator.optimizer=adamw --set generator.weight_decay=9"
            " --set generator.weight_decay_pattern=gamma"),
           "--set generator.decay.kind=piecewise --set generator.decay.rates.1e0=0.5",
           "--set generator.period=2",
           "--set generator.accumulate=2",
           "--set generator.clip_value=1e-5",
           "--set generator.clip_norm=1e-5",
           "--set generator.clip_weights=0.01",
           "--set generator.weight_decay=1",
           "--set generator.rate_multipliers={fc:\t2}",
           "--set generator.decay.kind=cosine --set generator.decay.steps=4",
           "--set generator.decay.kind=polynomial --set generator.decay.steps=4",
           "--set generator.decay.kind=piecewise --set generator.decay.rates.2=0.5"}) {
    const std::string folder = std::to_string(runs++);
    Expect(0, absl::StrCat("train gan.yaml --steps 3 --set samples.count=0 --logdir ", folder, " ",
                           plain, " ", flags));
    const Tensor weights = Must(ReadNewestCheckpoint(scratch / folder))->variables.at("gen/fc/W");
    const auto bytes = weights.bytes();
    EXPECT_TRUE(results.emplace(reinterpret_cast<const char*>(bytes.data()), bytes.size()).second)
        << flags;
  }
}

TEST_F(TrainCommandTest, ValidatesKeepsTheBestStopsEarlyAndFineTunes) {
  const std::string log = Expect(0,
                                 "train classifier.yaml --logdir a --steps 1000"
                                 " --set checkpoint.best.metric=test/cost"
                                 " --set early_stopping.metric=test/accuracy"
                                 " --set early_stopping.goal=max --set early_stopping.patience=4");
  EXPECT_THAT(log, AllOf(HasSubstr("test/accuracy 1.000"), HasSubstr("Stopping early")));
  const Checkpoint last = *Must(ReadNewestCheckpoint(scratch / "a"));
  EXPECT_LT(last.step, 100);
  EXPECT_OK(ReadCheckpoint(scratch / "a/best.safetensors"));

  EXPECT_THAT(Expect(0, "train classifier.yaml --logdir b --steps 0 --set fine_tune.path=a"),
              HasSubstr("Loaded 2 variables."));
  const Checkpoint start = Must(ReadCheckpoint(scratch / "b/checkpoint-0.safetensors"));
  EXPECT_TRUE(start.variables.at("fc/W").SameBits(last.variables.at("fc/W")));
  EXPECT_THAT(Expect(2, "sample a --out x.png"), HasSubstr("names no pictures"));
}

TEST_F(TrainCommandTest, AWrongCallSaysWhyAndLeavesNoFolder) {
  scratch.Write("typo.yaml", scratch.Read("gan.yaml") + "generator:\n  learning_rat: 1\n");
  scratch.Write("unnamed.yaml", "steps: 1\n");
  scratch.Write("no_data.yaml", "model: dcgan\n");
  scratch.Write("pasted.yaml", "model: dcgan\nsteps:\u00a01\n");
  scratch.Write("fenced.yaml", "```yaml\nmodel: dcgan\n```\n");
  for (const auto& [command, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "inspect"},
           {"trian gan.yaml", "the nearest is \"train\""},
           {"train", "CONFIG is required"},
           {"train gan.yaml --stpes 1", "no flag \"--stpes\"; the nearest is --steps"},
           {"train absent.yaml", "absent.yaml: No such file"},
           {"train data.npz", "data.npz"},
           {"train typo.yaml",
            "typo.yaml:11: unknown key \"generator.learning_rat\"; the nearest valid key is "
            "\"generator.learning_rate\""},
           {"train pasted.yaml", "pasted.yaml:2: a no-break space"},
           {"train fenced.yaml", "Markdown"},
           {"train gan.yaml --set pretrain_steps=1", "Error: pre-training needs a loss"},
           {"train unnamed.yaml", "model is needed: one of dcgan, classifier"},
           {"train no_data.yaml", "give it with --data"},
           {"train gan.yaml --set model=vae", "must be one of dcgan, classifier"},
           {"train gan.yaml --set version=2", "newer Belfry"},
           {"train gan.yaml --set steps", "key.path=value"},
           {"train gan.yaml --steps many", "--steps: steps must be a whole number"},
           {"train gan.yaml --towers 0", "towers must be"},
           {"train gan.yaml --towers 11", "each tower needs at least one sample"},
           {"train gan.yaml --devices cpu0", "\"cpu0\" is not a device"},
           {"train gan.yaml --devices cpu:0,tpu:7", "tpu:7"},
           {"train gan.yaml --devices cpu:0,cpu:1 --towers 1", "devices idle"},
           {"train gan.yaml --data absent", "absent"},
           {"train gan.yaml --logdir gan.yaml", "Not a directory"},
           {"train gan.yaml --set image_size=9", "--set: image_size must be even"},
           {"train gan.yaml --set generator.decay.kind=cosine", "decay.steps is needed"},
           {"train gan.yaml --set generator.weight_decay_pattern=(", "not a regular expression"},
           {"train gan.yaml --set early_stopping.metric=gloss", "must be one of g_loss, d_loss"},
           {"train gan.yaml --set validation.enabled=true", "data.holdout"},
           {"train gan.yaml --set fine_tune.path=data.npz", "no array"},
           {"train classifier.yaml --set create_twice=true", "models.h:"}}) {
    EXPECT_THAT(Expect(2, command), HasSubstr(message)) << command;
  }
  scratch.Write("cut.npz", scratch.Read("data.npz").substr(0, 500));
  EXPECT_THAT(Expect(1, "train gan.yaml --data cut.npz"), HasSubstr("cut.npz"));
  EXPECT_FALSE(Exists("train_log"));
  EXPECT_THAT(Belfry("help").out, HasSubstr("--features"));
  EXPECT_THAT(Belfry("train --help").out, HasSubstr("--checkpoint-every"));
}

TEST_F(TrainCommandTest, ADivergingRunFailsAndNamesTheLastGoodCheckpoint) {
  EXPECT_THAT(Expect(1,
                     "train classifier.yaml --logdir a --checkpoint-every 2"
                     " --set optimization.decay.kind=piecewise"
                     " --set optimization.decay.rates.2=1e39"),
              AllOf(HasSubstr("Error: step "), HasSubstr("NaN"),
                    HasSubstr("The last checkpoint is a/checkpoint-2.safetensors")));
  EXPECT_THAT(scratch.Read("a/log.txt"), HasSubstr("Error: step "));
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They map terabytes.
TEST_F(TrainCommandTest, ALackOfThreadsIsAFailureAndNoWrongCall) {
  scratch.Write("capped.sh", "ulimit -s 8192 && ulimit -v 1500000 && exec ./belfry \"$@\"");
  launcher = "/bin/sh capped.sh";
  EXPECT_THAT(Expect(1, "train gan.yaml --set trainer.threads_per_device=1024"),
              HasSubstr("cannot start thread"));
}
#endif

using SampleCommandTest = ProgramTest;

TEST_F(SampleCommandTest, DrawsDistinctSamplesWithoutTheData) {
  Expect(0,
         "train gan.yaml --logdir a --steps 50 --set trainer.replication=copied"
         " --set generator.average_decay=0.9");
  std::filesystem::remove(scratch / "data.npz");
  Expect(0, "sample a --count 200 --out many.npy");
  const Tensor many = Must(ReadNpy(scratch / "many.npy"));
  ASSERT_EQ(many.type(), (TensorType{kU8, {200, 8, 8, 1}}));
  std::set<std::vector<uint8_t>> distinct;
  for (int i = 0; i < 200; ++i) {
    const auto pixels = many.values<uint8_t>().subspan(i * 64, 64);
    distinct.emplace(pixels.begin(), pixels.end());
  }
  EXPECT_EQ(distinct.size(), 200U);

  Expect(0, "sample a --count 70 --out new/few.png");
  EXPECT_TRUE(Must(ReadImage(scratch / "new/few.png", {.channels = 1}))
                  .SameBits(Must(TileImages(many.Rows(0, 70)))));
  Expect(0, "sample a --out grid.png");
  EXPECT_TRUE(scratch.Read("grid.png") == scratch.Read("a/samples/step-0000050.png"));
  Expect(0, "sample a --out other.png --seed 1");
  EXPECT_FALSE(scratch.Read("other.png") == scratch.Read("grid.png"));

  EXPECT_THAT(Expect(2, "sample a --out x.jpg"), HasSubstr(".png or .npy"));
  EXPECT_THAT(Expect(2, "sample a --out x.png --count 0"), HasSubstr("--count"));
  EXPECT_THAT(Expect(2, "sample a --out x.png --count 100000000"), HasSubstr("too many"));
  EXPECT_THAT(Expect(2, "sample . --out x.png"), HasSubstr("not a run's folder"));
  file_size_limit = 5000;
  EXPECT_THAT(Expect(1, "sample a --count 300 --out many.npy"), HasSubstr("cannot write many.npy"));
  EXPECT_TRUE(Must(ReadNpy(scratch / "many.npy")).SameBits(many));
}

using InspectCommandTest = ProgramTest;

TEST_F(InspectCommandTest, DescribesGraphsAndCheckpoints) {
  Expect(0, "train gan.yaml --logdir a");
  const std::string summary = Belfry("inspect a/graph.pb").out;
  EXPECT_THAT(summary, AllOf(HasSubstr("tower1/image"), HasSubstr("discrim/conv0/W")));
  scratch.Write("graph.txt", Belfry("inspect a/graph.pb --text").out);
  EXPECT_EQ(Belfry("inspect graph.txt").out, summary);
  EXPECT_THAT(Belfry("inspect a/graph.pb --dot").out, HasSubstr("tower1/gen/fc\\n"));

  std::filesystem::copy(scratch / "a/checkpoint-8.safetensors", scratch / "nameless");
  EXPECT_THAT(Belfry("inspect nameless").out, ContainsRegex("gen/fc/W +f32\\[3, 64\\]"));
  EXPECT_THAT(Belfry("inspect nameless --text").out, ContainsRegex("global_step +i64\\[\\] +8 +8"));
  const auto graph = scratch.Write("graph.json", Belfry("inspect a/graph.pb --json").out);
  const auto state = scratch.Write("state.json", Belfry("inspect nameless --json").out);
  EXPECT_EQ(Must(RunPython({"-c",
                            "import json, sys\n"
                            "graph, state = (json.load(open(name)) for name in sys.argv[1:])\n"
                            "shapes = lambda items: {i['name']: i['shape'] for i in items}\n"
                            "print(shapes(graph['variables']) == shapes(state['tensors']),"
                            "  state['step'], graph['nodes'][-1]['device'])",
                            graph, state})),
            "True 8 cpu:1\n");

  for (const std::string name : {"a/graph.pb", "a/checkpoint-8.safetensors"}) {
    std::string bytes = scratch.Read(name);
    bytes[bytes.size() - 10] ^= 1;
    scratch.Write(name, bytes);
    EXPECT_THAT(Expect(1, "inspect " + name), HasSubstr("damaged"));
  }
  Expect(1, "inspect gan.yaml");
  Expect(2, "inspect absent.pb");
  Expect(2, "inspect nameless --dot");
  Expect(2, "inspect graph.txt --dot --json");
}

TEST_F(InspectCommandTest, NamesStayText) {
  const Graph graph;
  const GraphScope scope(graph);
  Placeholder(R"(a"];\N&lt;)", kF32, {kAny});
  ASSERT_OK(SaveGraph(graph, scratch / "graph.pb"));
  EXPECT_THAT(Belfry("inspect graph.pb --dot").out, HasSubstr(R"(label="a\"];\\N&amp;lt;\n)"));
  EXPECT_THAT(Belfry("inspect graph.pb --json").out,
              HasSubstr(R"("name": "a\"];\\N&lt;", "dtype": "f32", "shape": [null])"));
}

TEST_F(InspectCommandTest, TensorsNamesStayText) {
  ASSERT_OK(WriteSafetensors(scratch / "a.safetensors", {{{"a\u009b2J\x1b", Tensor::Scalar(1)}}}));
  const std::string report = Belfry("inspect a.safetensors").out;
  EXPECT_THAT(report, HasSubstr("2J"));
  EXPECT_EQ(report.find_first_of("\x9b\x1b"), std::string::npos);
}

TEST_F(TrainCommandTest, TowersOfOneSampleShareTheirBatchNorm) {
  Expect(0, "train gan.yaml --steps 2 --logdir a --set batch_size=2");
  EXPECT_THAT(Belfry("inspect a/graph.pb").out, HasSubstr("AllReduce"));
}

using BenchCommandTest = ProgramTest;

TEST_F(BenchCommandTest, EndsWithALineOfJson) {
  const Outcome outcome = Belfry("bench mlp --steps 3 --towers 2 --dtype f32");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(Must(RunPython({"-c",
                            "import json, sys; line = json.loads(sys.argv[1])\n"
                            "print([line[key] > 0 for key in"
                            " ('images_per_s', 'first_step_s', 'peak_rss_mib')])",
                            outcome.out})),
            "[True, True, True]\n");
  EXPECT_THAT(Expect(2, "bench mlp --dtype f16"), HasSubstr("bf16"));
  const Outcome mixed = Belfry("bench mlp --steps 3 --dtype bf16");
  const bool falls_back = mixed.err.find("stays in float32") != std::string::npos;
  EXPECT_THAT(mixed.out, HasSubstr(falls_back ? R"("dtype": "f32")" : R"("dtype": "bf16")"));
  EXPECT_THAT(Expect(2, "bench dcgan"), HasSubstr("must be one of mlp, dcgan28"));
  EXPECT_THAT(Expect(2, "bench srgan --towers 9"), HasSubstr("the 8 samples"));
}

// Prints the tracks, whether any two events on one overlap, and the GFLOP of the matrix products.
constexpr char kReadTrace[] = R"(
import itertools, json, sys
events = json.load(open(sys.argv[1]))["traceEvents"]
spans = sorted((e["tid"], e["ts"], e["ts"] + e["dur"]) for e in events if e["ph"] == "X")
print([e["args"]["name"] for e in events if e["ph"] == "M"],
      any(a[0] == b[0] and a[2] > b[1] + 0.002 for a, b in itertools.pairwise(spans)),
      round(sum(e["args"]["flops"] for e in events if e["name"].startswith(("MatMul", "Gradients"))) / 1e9, 2))
)";

TEST_F(BenchCommandTest, ProfilesEachOp) {
  EXPECT_THAT(Expect(0, "bench mlp --steps 1 --profile"),
              AllOf(HasSubstr("GFLOP/s"), HasSubstr("MatMul [32, "), HasSubstr("Waiting")));
  // PyTorch counts 0.294 GFLOP in a step's products. The Adam that is fused with some adds 0.008.
  EXPECT_EQ(Must(RunPython({"-c", kReadTrace, scratch / "train_log/bench-mlp.trace.json"})),
            "['cpu:0', 'cpu:1'] False 0.3\n");
}

TEST_F(BenchCommandTest, ProfilesAnInt8ExportAndTellsItsDtype) {
  Expect(0, "train classifier.yaml --logdir a");
  EXPECT_THAT(Expect(0, "export a --int8 --out small.belfry"), HasSubstr("accuracy"));
  const Outcome outcome = Belfry("bench small.belfry --batch 3 --profile --dtype bf16");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("IntegerConv2D"));
  EXPECT_THAT(Must(RunPython({"-c", kReadTrace, scratch / "train_log/bench-small.trace.json"})),
              HasSubstr("['cpu:0'] False"));
  EXPECT_EQ(LastNumber(outcome.out, "batch"), 3);
  const bool falls_back = outcome.err.find("stays in float32") != std::string::npos;
  EXPECT_THAT(outcome.out, HasSubstr(falls_back ? R"("dtype": "f32")" : R"("dtype": "bf16")"));
}

TEST_F(TrainCommandTest, ProfilingChangesNoBit) {
  Expect(0, "train gan.yaml --logdir plain --steps 15");
  EXPECT_THAT(Expect(0, "train gan.yaml --logdir timed --steps 15 --profile"),
              HasSubstr("The mean of 10 steps"));
  EXPECT_TRUE(scratch.Read("plain/checkpoint-15.safetensors") ==
              scratch.Read("timed/checkpoint-15.safetensors"));
  EXPECT_THAT(Must(RunPython({"-c", kReadTrace, scratch / "timed/trace.json"})),
              HasSubstr("['cpu:0', 'cpu:1'] False"));
}

}  // namespace
}  // namespace belfry
