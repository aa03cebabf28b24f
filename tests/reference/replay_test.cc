#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "belfry/backends/reference/interpreter.h"
#include "belfry/base/random.h"
#include "belfry/formats/safetensors.h"
#include "belfry/tests/reference/recorded_cases.h"
#include "belfry/tests/reference/replayer.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry::replay {
namespace {

class ReplayTest : public testing::Test {
 protected:
  std::string log;
  LogCapture capture{[this](std::string_view message) { log += message; }};
};

class RecordedCaseTest : public ReplayTest, public testing::WithParamInterface<std::string> {};

TEST_P(RecordedCaseTest, MatchesTensorpack) {
  const Case recorded = Must(ReadCase(kCases / GetParam()));
  ExpectWithinTolerance(
      recorded.start, Must(Replay(recorded, kChecked)),
      Must(ReadSafetensors(kCases / GetParam() / "expected.safetensors")).tensors);
  EXPECT_THAT(log, testing::Not(testing::HasSubstr("no effect")));
}

INSTANTIATE_TEST_SUITE_P(, RecordedCaseTest, testing::ValuesIn(kCaseNames),
                         [](const auto& test) { return test.param; });

// Random weights and batches. The samples of a run do not depend on how many towers share them.
Case Invent(const Settings& settings) {
  Case invented{settings};
  Replayer replayer(settings);
  for (const Variable& variable : replayer.trainer().graph().variables()) {
    if (variable.role() == VariableRole::kTrainable && variable.primary() == variable) {
      Tensor value = Must(replayer.trainer().session().Get(variable));
      // Without a bias, sums of quantized values hit a ReLU's kink, where rounding picks the slope.
      RandomStream random(DeriveKey(0, variable.name()));
      for (float& element : value.values<float>())
        element += static_cast<float>(random.Uniform(-0.1, 0.1));
      invented.start[variable.name()] = value;
    }
  }
  for (const InputSpec& input : replayer.trainer().inputs()) {
    Shape shape = input.shape;
    shape[0] = 2 * settings.steps * settings.towers * settings.batch;
    const Tensor samples = RandomTensor(shape, DeriveKey(0, input.name),
                                        input.name == "image" || input.name == "z" ? -1 : 0,
                                        input.name == "label" ? 10 : 1, input.dtype);
    for (int64_t k = 0; k * settings.batch < shape[0]; ++k) {
      invented.batches[absl::StrCat(k, "/", input.name)] =
          samples.Rows(k * settings.batch, settings.batch);
    }
  }
  return invented;
}

// Runs the trainer's graph op by op with the plain kernels.
NamedTensors Interpret(const Case& invented) {
  const Settings& settings = invented.settings;
  Replayer replayer(settings);
  const Trainer& trainer = replayer.trainer();
  const Graph& graph = trainer.graph();
  internal::reference::Interpreter interpreter(graph);
  for (const Variable& variable : graph.variables()) {
    const auto found = invented.start.find(variable.primary().name());
    if (found != invented.start.end()) interpreter.Set(variable, found->second);
  }
  std::vector<std::string> runs = {settings.model == "dorefa" ? "op_min" : "d_op"};
  if (settings.trainer == "separate_gan") runs.emplace_back("g_op");
  int64_t k = 0;
  for (int64_t step = 0; step < settings.steps; ++step) {
    for (const std::string& op : runs) {
      RunRequest request{.targets = {Must(graph.FindOperation("optimize/" + op))}};
      for (const TowerHandle& tower : trainer.towers()) {
        for (size_t i = 0; i < tower.inputs.size(); ++i) {
          request.feeds.push_back({tower.inputs[i], invented.batches.at(absl::StrCat(
                                                        k, "/", trainer.inputs()[i].name))});
        }
        ++k;
      }
      Must(interpreter.Run(request));
    }
  }
  NamedTensors result;
  for (const Variable& variable : graph.variables()) {
    if (variable.role() != VariableRole::kTrainerState && variable.primary() == variable) {
      result[variable.name()] = Must(interpreter.Get(variable));
    }
  }
  return result;
}

std::vector<Settings> OtherSizes() {
  const OptimizerPtr adam = Adam(0.01, {0.5, 0.999, 1e-3});
  // The model and trainer; towers, batch, steps; side, channels, filters, kernel; sync_bn, z, bits.
  return {{"dcgan", "gan", 4, 2, 2, 16, 1, 8, 4, false, 9, 0, 0, adam},
          {"dcgan", "gan", 5, 3, 2, 4, 2, 3, 2, true, 1, 0, 0, RmsProp(0.02)},
          {"dcgan", "separate_gan", 2, 3, 2, 12, 4, 5, 3, true, 7, 0, 0, Momentum(0.05)},
          {"dcgan", "replicated", 3, 2, 2, 8, 3, 16, 4, true, 4, 0, 0, adam},
          {"wgan_gp", "gan", 3, 1, 2, 12, 1, 6, 5, true, 3, 0, 0, adam},
          {"wgan_gp", "separate_gan", 1, 5, 2, 8, 2, 2, 7, false, 5, 0, 0, Sgd(0.002)},
          {"dorefa", "parameter_server", 4, 3, 2, 7, 1, 5, 5, true, 0, 1, 1, adam},
          {"dorefa", "replicated", 3, 2, 2, 10, 2, 8, 3, true, 0, 3, 2, Momentum(0.05)},
          {"dorefa", "async", 2, 5, 2, 6, 3, 3, 2, false, 0, 32, 32, RmsProp(0.02)}};
}

class OtherSizesTest : public ReplayTest, public testing::WithParamInterface<size_t> {};

TEST_P(OtherSizesTest, MatchTheInterpreterAndOneTower) {
  const Case invented = Invent(OtherSizes()[GetParam()]);
  const NamedTensors got = Must(Replay(invented, kChecked));
  ExpectWithinTolerance(invented.start, got, Interpret(invented));
  if (!invented.settings.sync_bn) return;
  Settings whole = invented.settings;
  whole.batch *= std::exchange(whole.towers, 1);
  ExpectWithinTolerance(invented.start, got, Must(Replay(Invent(whole))));
}

INSTANTIATE_TEST_SUITE_P(, OtherSizesTest, testing::Range(size_t{0}, OtherSizes().size()));

TEST_F(ReplayTest, WrongSettingsAreNamed) {
  const auto changed = [](std::string_view from, std::string_view to) {
    return ParseSettings(absl::StrReplaceAll(
        R"({"model": "dcgan", "trainer": "gan", "towers": 2, "batch": 4, "steps": 3, "side": 8,
            "channels": 3, "filters": 4, "kernel": 4, "z": 6,
            "optimizer": {"kind": "sgd", "lr": 0.1}})",
        {{from, to}}));
  };
  EXPECT_OK(changed("\"z\"", "\"syncbn\": true, \"z\""));
  EXPECT_EQ(log, "The key \"syncbn\" has no effect on this case.");
  EXPECT_ERROR(changed("\"lr\"", "\"rate\""), "\"optimizer.lr\" is missing");
  EXPECT_ERROR(changed("dcgan", "vae"), "\"model\" must be one of dcgan, wgan_gp, dorefa");
  EXPECT_ERROR(changed("dcgan", "dorefa"), "\"trainer\" must be one of simple");
  EXPECT_ERROR(changed("2", "0"), "\"towers\" must be a whole number from 1 to 1024, not 0");
  EXPECT_ERROR(changed("6", "18446744073709551615"), "\"z\" must be a whole number");
  EXPECT_ERROR(changed("6", "[6]"), "\"z\" must be a whole number");
  EXPECT_ERROR(changed("8", "6"), "\"side\" must be a multiple of 4");
  EXPECT_ERROR(changed("0.1", "-1"), "a learning rate must be 0 or more");
  EXPECT_ERROR(changed("}}", "}"), "line 3");
  EXPECT_ERROR(ParseSettings("[]"), "must hold a JSON object");
  EXPECT_ERROR(ReadCase(kCases / "absent"), "absent/case.json");
}

TEST_F(ReplayTest, FilesThatDoNotFitTheSettingsAreNamed) {
  const auto changed = [](const std::function<void(Case&)>& change) {
    Case recorded = Must(ReadCase(kCases / "dorefa_replicated"));
    change(recorded);
    return Replay(recorded);
  };
  EXPECT_ERROR(changed([](Case& c) { c.start.erase("fc1/b"); }), "lacks \"fc1/b\"");
  EXPECT_ERROR(changed([](Case& c) { c.start["fc2/b"] = Tensor(); }), "fc2/b");
  EXPECT_ERROR(changed([](Case& c) { c.settings.kernel = 5; }),
               "\"conv0/W\" as f32[3, 3, 3, 4], but case.json makes it f32[5, 5, 3, 4]");
  EXPECT_ERROR(changed([](Case& c) { c.settings.steps = 4; }),
               "step 4: batches.safetensors lacks \"6/image\"");
  EXPECT_ERROR(changed([](Case& c) { c.settings.bits_w = 20; }), "1 to 16 bits");
}

}  // namespace
}  // namespace belfry::replay
