// The folders in runs-1.0.0/ were written by that release, and are never made again. The numbers
// here are what it gave for the same commands.
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "belfry/formats/image.h"
#include "belfry/tests/cli/program.h"
#include "belfry/trainers/loop/run_folder.h"

namespace belfry {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

class ReleaseTest : public ProgramTest {
 protected:
  // The runs were made in a folder /example.
  ReleaseTest() {
    std::filesystem::copy(ProjectFile("tests/cli/runs-1.0.0"), scratch.path(),
                          std::filesystem::copy_options::recursive);
    for (const char* name : {"classifier/config.yaml", "gan/config.yaml"}) {
      scratch.Write(
          name, absl::StrReplaceAll(scratch.Read(name), {{"/example", scratch.path().string()}}));
    }
  }

  std::vector<double> LoggedAfter(int step, const std::string& run, const std::string& key) const {
    std::vector<double> values;
    const std::vector<std::string> lines = absl::StrSplit(scratch.Read(run + "/stats.jsonl"), '\n');
    for (const std::string& line : lines) {
      if (LastNumber(line, "step") > step) values.push_back(LastNumber(line, key));
    }
    return values;
  }
};

TEST_F(ReleaseTest, AClassifierGoesOnWithTheSameLossesRatesAndHeldOutData) {
  EXPECT_THAT(Expect(0, "train classifier --resume --steps 11"), Not(HasSubstr("Warning")));
  EXPECT_THAT(LoggedAfter(7, "classifier", "cost"),
              Pointwise(DoubleNear(1e-6), {0.75433022, 0.68886101, 0.62536198, 0.62310755}));
  EXPECT_THAT(LoggedAfter(7, "classifier", "cost/learning_rate"),
              ElementsAre(0.005, 0.005, 0.0025, 0.0025));
  EXPECT_NEAR(LoggedAfter(10, "classifier", "test/cost").at(0), 0.81467724, 1e-6);
  EXPECT_EQ(LastNumber(Belfry("eval classifier --checkpoint best.safetensors").out, "step"), 3);
}

TEST_F(ReleaseTest, AClassifierKeepsItsScoresAndTheNumbersOfItsClasses) {
  EXPECT_NEAR(LastNumber(Belfry("eval classifier").out, "cost"), 0.7544519, 1e-6);
  EXPECT_EQ(Belfry("predict classifier pictures/9/0.png").out,
            "pictures/9/0.png: 9 (61.8%), 10 (38.2%)\n");
  Expect(0, "export classifier --out classifier.belfry");
}

TEST_F(ReleaseTest, APlateauLowersTheRateOfItsGraphToo) {
  Expect(0, "train --graph classifier/graph.pb --logdir again");
  EXPECT_THAT(LoggedAfter(5, "again", "cost/learning_rate"), ElementsAre(0.01, 0.005));
}

TEST_F(ReleaseTest, ARunThatItTrainedFromAGraphKeepsThatGraph) {
  scratch.Write("gan/log.txt", scratch.Read("gan/log.txt") +
                                   "Data: 16 pictures.\nTraining dcgan to step 3 on 1 tower.\n");
  launcher = "./bare";
  Expect(0, "sample gan --out grid.png");
  launcher = "./belfry";
  for (const std::string run : {"gan", "classifier"}) {
    Expect(0, "train " + run + " --resume --steps 8");
    EXPECT_THAT(scratch.Read(run + "/config.yaml"),
                HasSubstr(run == "gan" ? "stored_graph: true" : "stored_graph: auto"));
  }
}

// It has taken two passes of three batches of 4, and one batch more, and summed one gradient.
TEST_F(ReleaseTest, ItsCheckpointTakesANewRateAndBatchSizeButNoWrongAccumulation) {
  const std::string resume = "train classifier --resume --steps 8 --set ";
  EXPECT_THAT(Expect(2, resume + "optimization.accumulate=4"), HasSubstr("wrong size"));
  Expect(0, resume + "optimization.learning_rate=0.3 --set batch_size=2");
  EXPECT_THAT(LoggedAfter(7, "classifier", "cost/learning_rate"), ElementsAre(0.3));
  EXPECT_EQ(Must(ReadNewestCheckpoint(scratch / "classifier"))->data_position, 2 * 6 + 2 + 1);
}

TEST_F(ReleaseTest, AGanGoesOnWithTheSameLossesByItsModelAndByItsGraph) {
  Expect(0, "sample gan --count 4 --out grid.png");
  EXPECT_TRUE(Must(ReadImage(scratch / "grid.png"))
                  .SameBits(Must(ReadImage(scratch / "gan/samples/step-0000003.png"))));
  std::filesystem::copy(scratch / "gan", scratch / "alone");
  EXPECT_THAT(Expect(0, "train gan --resume --steps 6"), Not(HasSubstr("Warning")));
  launcher = "./bare";
  Expect(0, "train --graph alone/graph.pb --resume --steps 6 --data pictures");
  for (const char* run : {"gan", "alone"}) {
    EXPECT_THAT(LoggedAfter(3, run, "g_loss"),
                Pointwise(DoubleNear(1e-6), {0.69303697, 0.69312298, 0.69314879}));
    EXPECT_THAT(LoggedAfter(3, run, "d_loss"),
                Pointwise(DoubleNear(1e-6), {0.69318724, 0.69296801, 0.69324493}));
  }
}

TEST_F(ReleaseTest, AFaultThatStopsNewRunsLocksNoOneOutOfTheirs) {
  scratch.Write("gan/config.yaml",
                absl::StrReplaceAll(scratch.Read("gan/config.yaml"),
                                    {{"weight_decay: 0\n", "weight_decay: 1\n"}, {"/W$", "typo"}}));
  Expect(0, "sample gan --out grid.png");
  EXPECT_THAT(Expect(2, "train gan/config.yaml --logdir new"), HasSubstr("\"typo\""));
  EXPECT_THAT(Expect(0, "train gan --resume --steps 4"), HasSubstr("\"typo\""));
  EXPECT_THAT(LoggedAfter(3, "gan", "g_loss"), Pointwise(DoubleNear(1e-6), {0.69303697}));
}

}  // namespace
}  // namespace belfry
