// What a run keeps of its data, and how its pictures reach the model.
#include <cmath>

#include "belfry/formats/image.h"
#include "belfry/tests/cli/program.h"
#include "belfry/tests/formats/encoders.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

// The Cropper's metric "brightness" is the mean of what it is shown, from -1 to 1.
class DataTest : public ProgramTest {
 protected:
  DataTest() { scratch.Write("job.yaml", "model: cropper\nsteps: 2\nbatch_size: 2\n"); }

  void Write(const std::string& name, int shade) const {
    scratch.Write(name + ".png", Must(EncodePng(Tensor::Full(kU8, {12, 12, 1}, shade))));
  }
  double Score(const std::string& key, const std::string& more = "") const {
    const Outcome outcome = Belfry("eval run" + more);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return LastNumber(outcome.out, key);
  }
};

TEST_F(DataTest, ClassesKeepTheirNumbersInEvalAndOnAResume) {
  for (const char* name : {"all/cat/0", "all/dog/0", "other/dog/0", "more/ant/0"}) Write(name, 255);
  Expect(0, "train job.yaml --data all --logdir run");
  const double cost_of_dog = std::log(1 + std::exp(-1.0));
  EXPECT_NEAR(Score("cost", " --data other"), cost_of_dog, 1e-6);
  fs::rename(scratch / "all/cat", scratch / "more/cat");
  EXPECT_THAT(Expect(1, "eval run --data more"), HasSubstr("the class \"ant\""));

  scratch.Write("run/classes.txt", "Felis\nCanis\n");
  Expect(0, "train run --resume --steps 3");
  EXPECT_EQ(scratch.Read("run/classes.txt"), "Felis\nCanis\n");
  EXPECT_NEAR(Score("cost", " --data all"), cost_of_dog, 1e-6);
  scratch.Write("run/classes.txt", "dog\ncat\n");
  EXPECT_NEAR(Score("cost", " --data all"), 1 + cost_of_dog, 1e-6);
}

TEST_F(DataTest, TheHeldOutSamplesStayTheSame) {
  for (int i = 0; i < 40; ++i) Write(absl::StrCat("all/", i % 2, "/b", i), i * i / 6);
  Expect(0, "train job.yaml --data all --logdir run --set data.holdout=0.2");
  const double before = Score("brightness");
  fs::rename(scratch / "run/data.json", scratch / "data.json");
  EXPECT_EQ(Score("brightness"), before);
  fs::rename(scratch / "data.json", scratch / "run/data.json");

  for (int i = 0; i < 20; ++i) Write(absl::StrCat("all/0/a", i), 255);
  EXPECT_THAT(Expect(0, "train run --resume --steps 3"), HasSubstr("Data: 52 pictures"));
  EXPECT_EQ(Score("brightness"), before);
  fs::rename(scratch / "all", scratch / "moved");
  EXPECT_EQ(Score("brightness", " --data moved"), before);
  EXPECT_THAT(Expect(0, "eval run --data moved"), HasSubstr("8 of these 60 samples"));
  EXPECT_THAT(Expect(0, "eval run --data moved --set data.holdout=0"), HasSubstr("60 pictures"));
  fs::rename(scratch / "moved", scratch / "all");
  EXPECT_THAT(Expect(2, "train run --resume --steps 4 --set data.holdout=0.5"),
              HasSubstr("cannot grow"));
  EXPECT_THAT(Expect(2, "eval run --set data.holdout=0.5"), HasSubstr("cannot grow"));
}

TEST_F(DataTest, ARunDoesNotTrainOnItsOwnGrids) {
  for (int i = 0; i < 4; ++i) Write(absl::StrCat("all/", i), 50 * i);
  const std::string train = "train gan.yaml --data all --logdir all/run --resume --steps ";
  Expect(0, train + "2");
  ASSERT_TRUE(Exists("all/run/samples/step-0000002.png"));
  EXPECT_THAT(Expect(0, train + "3"), HasSubstr("Data: 4 pictures"));
}

TEST_F(DataTest, SixteenBitsReachTheModelInEvalAndPredict) {
  scratch.Write("job.yaml", "model: classifier\nsteps: 2\nbatch_size: 2\n");
  scratch.Write("all/a/0.png", DeepPngRow({30000}));
  scratch.Write("all/b/0.png", DeepPngRow({30020}));
  Expect(0, "train job.yaml --data all --logdir run");
  Expect(0, "predict run all/a/0.png --top 1 --out a");
  Expect(0, "predict run all/b/0.png --top 1 --out b");
  const double first = LastNumber(scratch.Read("a/predictions.jsonl"), "probability");
  EXPECT_NE(first, LastNumber(scratch.Read("b/predictions.jsonl"), "probability"));
  const double by_eval =
      std::exp(-Score("cost", " --data " + scratch.Write("list", "all/a/0.png,a").string()));
  EXPECT_NEAR(std::max(by_eval, 1 - by_eval), first, 1e-6);
}

TEST_F(DataTest, APathOfAnyBytesReadsBack) {
  const std::string folder = "caf\xe9:\u00a0\"#\xc2\x85";
  for (const char* name : {"/cat/0", "/dog/0"}) Write(folder + name, 200);
  Expect(0, "train job.yaml --logdir run --data " + folder);
  EXPECT_THAT(Expect(0, "train run --resume --steps 3"), ::testing::Not(HasSubstr("Warning")));
}

TEST_F(DataTest, HeldOutSamplesAreFoundAgainUnderOtherNames) {
  for (int i = 0; i < 40; ++i) Write(absl::StrCat("all/", i % 2, "/", i), i * 6);
  Expect(0, "train job.yaml --data all --logdir run --set data.holdout=0.2");
  const double before = Score("brightness");
  for (int i = 0; i < 40; ++i) Write(absl::StrCat("all/", i % 2, "/", (i + 2) % 40), i * 6);
  EXPECT_THAT(Expect(0, "train run --resume --steps 3"), ::testing::Not(HasSubstr("Warning")));
  EXPECT_NEAR(Score("brightness"), before, 1e-6);
  for (int i = 0; i < 40; ++i) Write(absl::StrCat("copy/", i % 2, "/new", i), i * 6);
  EXPECT_NEAR(Score("brightness", " --data copy"), before, 1e-6);
  EXPECT_THAT(Expect(2, "train run --resume --steps 4 --data copy --set data.holdout=0.5"),
              HasSubstr("cannot grow"));
}

TEST_F(DataTest, FineTuningKeepsTheLabelsThatTheWeightsHaveLearnt) {
  for (const char* name : {"all/cat/0", "all/dog/0"}) Write(name, 255);
  Expect(0, "train job.yaml --data all --logdir base");
  scratch.Write("base/classes.txt", "dog\ncat\n");
  Expect(0, "train job.yaml --data all --logdir run --set fine_tune.path=base");
  EXPECT_EQ(scratch.Read("run/classes.txt"), "dog\ncat\n");
  fs::rename(scratch / "all/cat", scratch / "all/ant");
  Expect(0, "train job.yaml --data all --logdir other --set fine_tune.path=base");
  EXPECT_EQ(scratch.Read("other/classes.txt"), "ant\ndog\n");
}

}  // namespace
}  // namespace belfry
