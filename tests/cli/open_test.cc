// Named losses, a program's own tables, and runs in a program that lacks their model.
#include "belfry/belfry.h"
#include "belfry/tests/cli/program.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class OpenTest : public ProgramTest {
 protected:
  OpenTest() {
    scratch.Write("four.yaml",
                  "model: four_losses\nsteps: 8\nbatch_size: 10\ntowers: 2\n"
                  "data: {path: data.npz, holdout: 0.2}\nvalidation: {enabled: true}\n");
  }

  double ValueOf(const std::string& run, const std::string& variable) const {
    return Must(ReadNewestCheckpoint(scratch / run))->variables.at(variable).At(0);
  }
};

TEST_F(OpenTest, AModelWithFourLossesGetsEverySubcommandEvenWithoutItsCode) {
  Expect(0, "train four.yaml --logdir whole");
  EXPECT_THAT(scratch.Read("whole/stats.jsonl"),
              AllOf(HasSubstr("\"d_reg_loss\""), HasSubstr("\"test/drift_loss\"")));
  ASSERT_OK(WritePng(scratch / "grey.png", Tensor::Full(kU8, {8, 8, 1}, 99)));
  for (const std::string program : {"belfry", "bare"}) {
    launcher = "./belfry";
    Expect(0, "train four.yaml --steps 3 --logdir run_" + program);
    launcher = "./" + program;
    const std::string run = " run_" + program;
    EXPECT_THAT(Expect(0, "train" + run + " --resume --steps 8"), Not(HasSubstr("Warning")));
    ExpectSameFile("whole/checkpoint-8.safetensors", run.substr(1) + "/checkpoint-8.safetensors");

    Expect(0, "sample whole --out " + program + ".png");
    ExpectSameFile(program + ".png", "whole/samples/step-0000008.png");
    EXPECT_NEAR(LastNumber(Belfry("eval whole").out, "g_loss"),
                LastNumber(scratch.Read("whole/stats.jsonl"), "test/g_loss"), 1e-6);
    EXPECT_THAT(Belfry("predict whole grey.png").out, HasSubstr("grey.png: "));
    Expect(0, "export whole --out " + program + ".belfry");
    EXPECT_OK(Predictor::Load(scratch / (program + ".belfry")));
  }
  EXPECT_THAT(Expect(2, "train whole --resume --steps 9 --set losses.g.learning_rate=1"),
              HasSubstr("built into the graph"));
}

TEST_F(OpenTest, EachLossHasItsKeys) {
  const std::string train =
      "train four.yaml --set losses.drift.optimizer=sgd --set losses.drift.learning_rate=1";
  Expect(0, train + " --logdir a");
  EXPECT_EQ(ValueOf("a", "drift/number"), -(0 + 1 + 2 + 3 + 4 + 5 + 6 + 7));
  Expect(0, train + " --logdir b --set losses.drift.period=3 --set losses.drift.phase=1");
  EXPECT_EQ(ValueOf("b", "drift/number"), -(1 + 4 + 7));
  EXPECT_FALSE(Must(ReadNewestCheckpoint(scratch / "a"))
                   ->variables.contains("optimize/d_reg/rate_override"));

  for (const auto& [setting, complaint] :
       std::map<std::string, std::string>{{"losses.g.phase=2", "losses.g.phase"},
                                          {"losses.d.optimizer_of=g", "comes before it"},
                                          {"losses.d_reg.learning_rate=1", "unknown key"},
                                          {"losses.q.period=1", "unknown key"},
                                          {"losses.g.scopes=nowhere", "no trainable variables"}}) {
    EXPECT_THAT(Expect(2, "train four.yaml --logdir c --set " + setting), HasSubstr(complaint));
  }
}

TEST_F(OpenTest, AProgramAddsToTheTables) {
  Expect(0,
         "train four.yaml --logdir a --steps 4 --set losses.drift.optimizer=sign"
         " --set losses.drift.learning_rate=1 --set losses.drift.decay.kind=doubling"
         " --set data.augment.fill.grey=255 --set log.every=1");
  EXPECT_EQ(ValueOf("a", "drift/number"), -(2 + 4 + 8));
  EXPECT_EQ(LastNumber(scratch.Read("a/stats.jsonl"), "brightness"), 1);

  Expect(0, "train gan.yaml --logdir b --set generator.optimizer=sign");
  launcher = "./bare";
  Expect(0, "train b --resume --steps 9");
  Expect(0, "sample a --out a.png");
  EXPECT_THAT(Expect(2, "train a --resume --steps 5"), HasSubstr("data.augment.fill is none of"));
  EXPECT_ERROR(RegisterOptimizer({"Adam", [](const OptimizerRequest&) { return Sgd(1); }}),
               "is taken");
}

TEST_F(OpenTest, EachAugmentorChangesTrainingAndIsKept) {
  Expect(0, "train classifier.yaml --steps 2 --logdir plain");
  for (const std::string key : {"shift.pixels", "flip_vertical.probability", "jitter.brightness"}) {
    Expect(0,
           "train classifier.yaml --steps 1 --logdir " + key + " --set data.augment." + key + "=1");
    EXPECT_THAT(Expect(0, "train " + key + " --resume --steps 2"), Not(HasSubstr("Warning")));
    EXPECT_NE(ValueOf(key, "fc/W"), ValueOf("plain", "fc/W")) << key;
  }
}

TEST_F(OpenTest, WithoutItsRecipeARunIsScoredButNotTrained) {
  Expect(0, "train cropper.yaml --logdir a --set data.holdout=0.2");
  const std::string by_recipe = Belfry("eval a").out;
  launcher = "./bare";
  Expect(0, "export a --out a.belfry");
  EXPECT_THAT(by_recipe, HasSubstr("brightness"));
  EXPECT_EQ(Belfry("eval a").out, by_recipe);
  EXPECT_THAT(Expect(2, "train a --resume --steps 2"), HasSubstr("without_recipe"));
}

TEST_F(OpenTest, InspectListsTheOps) {
  const std::string listed = Belfry("inspect --ops").out;
  for (const auto& [name, op] : AllOps()) EXPECT_THAT(listed, HasSubstr(name + " "));
  EXPECT_THAT(listed, testing::ContainsRegex("Placeholder +0 +dtype: text, shape: integers"));
  EXPECT_THAT(Expect(2, "inspect"), HasSubstr("FILE is required"));
}

}  // namespace
}  // namespace belfry
