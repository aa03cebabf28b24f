#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "absl/strings/str_replace.h"
#include "belfry/base/random.h"
#include "belfry/formats/npz.h"
#include "belfry/tests/cli/program.h"
#include "belfry/tests/interop/python.h"
#include "belfry/trainers/loop/run_folder.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class ResumeTest : public ProgramTest {
 protected:
  int64_t NewestStep(const std::string& folder) const {
    return Must(CheckpointSteps(scratch / folder)).back();
  }

  // Types `answer` into a terminal, and gives all that it showed.
  std::string OnTerminal(int status, const std::string& command, const std::string& answer) const {
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    EXPECT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    setenv("TERM", "xterm", 1);
    // Without a holder, reading would fail before the process has opened its end.
    const int holder = open(ptsname(terminal), O_RDWR | O_NOCTTY | O_CLOEXEC);
    const pid_t process = Start(command, ptsname(terminal));
    close(holder);
    EXPECT_EQ(write(terminal, answer.data(), answer.size()), std::ssize(answer));
    std::string shown;
    std::array<char, 4096> buffer{};
    for (ssize_t count = 0; (count = read(terminal, buffer.data(), buffer.size())) > 0;) {
      shown.append(buffer.data(), count);
    }
    EXPECT_EQ(Wait(process).status, status) << shown;
    close(terminal);
    return shown;
  }
};

// bench/training/kill_and_resume.py does the same a hundred times, to the main job.
TEST_F(ResumeTest, KilledAndResumedOnOtherDevicesEndsWithTheSameBytes) {
  const std::string train =
      "train gan.yaml --steps 300 --checkpoint-every 7 --set checkpoint.keep=0"
      " --set steps_per_epoch=50 --set log.every=25 --set trainer.schedule=alternating"
      " --set generator.period=3 --set discriminator.accumulate=2 --set data.flip=true"
      " --set generator.plateau.metric=g_loss --set generator.plateau.patience=1"
      " --set checkpoint.best.metric=d_loss/average";
  Expect(0, train + " --logdir through");

  RandomStream random(7);
  const std::array devices = {"cpu:0,cpu:1", "cpu:1,cpu:0", "cpu:5,cpu:2"};
  for (int kills = 0; kills < 5; ++kills) {
    const pid_t process =
        Start(train + " --logdir killed --resume --devices " + devices[kills % 3]);
    WaitForFile(CheckpointPath("killed", 7 + kills * 49), process);
    std::this_thread::sleep_for(std::chrono::microseconds(random.Below(3000)));
    kill(process, SIGKILL);
    // On a busy machine it may have got to the end first.
    EXPECT_THAT(Wait(process).status, AnyOf(-SIGKILL, 0));
  }
  EXPECT_THAT(Expect(0, train + " --logdir killed --resume"), Not(HasSubstr("Warning")));
  for (const std::string file :
       {"/checkpoint-300.safetensors", "/best.safetensors", "/samples/step-0000300.png"}) {
    EXPECT_TRUE(scratch.Read("killed" + file) == scratch.Read("through" + file)) << file;
  }
}

TEST_F(ResumeTest, TheRealReadersSeeEachStepOnce) {
  const std::string train = "train gan.yaml --logdir a --steps 12 --set log.every=3";
  Expect(0, train + " --checkpoint-every 7");
  std::filesystem::resize_file(scratch / "a/checkpoint-12.safetensors", 100);
  EXPECT_THAT(Expect(0, train + " --resume"), AllOf(ContainsRegex("Passing over .*checkpoint-12"),
                                                    HasSubstr("from a/checkpoint-7")));
  EXPECT_THAT(
      Must(RunPython({"tests/cli/read_run.py", scratch / "a", "checkpoint-12.safetensors"})),
      AllOf(HasSubstr("checkpoint 12 (3, 64)\n"), HasSubstr("stats [3, 6, 9, 12]\n"),
            HasSubstr("scalars [3, 6, 9, 12]\n"), HasSubstr("images [5, 10, 12]\n"),
            HasSubstr("histograms [5, 10, 12]\n"), HasSubstr("graph True True True\n")));
}

TEST_F(ResumeTest, ASignalSavesAndGivesItsExitStatus) {
  for (const int signal : {SIGINT, SIGTERM}) {
    const std::string folder = std::to_string(signal);
    const pid_t process = Start("train gan.yaml --steps 1000000000 --logdir " + folder);
    WaitForFile(folder + "/samples", process);
    EXPECT_THAT(Expect(2, "train gan.yaml --resume --logdir " + folder),
                HasSubstr("another run is using"));
    kill(process, signal);
    EXPECT_EQ(Wait(process).status, 128 + signal);
    EXPECT_THAT(scratch.Read(folder + "/log.txt"),
                HasSubstr(absl::StrCat("Stopped at step ", NewestStep(folder), " ")));
  }
}

TEST_F(ResumeTest, SaysWhatDiffersAndRefusesWhatCannotGoOn) {
  Expect(0, "train gan.yaml --logdir a --seed 3");
  const std::string config = scratch.Read("a/config.yaml");
  const std::string log = scratch.Read("a/log.txt");
  const std::string resume = "train gan.yaml --logdir a --resume --steps 9";
  EXPECT_THAT(Expect(2, "train gan.yaml --logdir a"), HasSubstr("--resume"));
  EXPECT_THAT(Expect(2, resume + " --seed 4"), HasSubstr("has the seed 3"));
  EXPECT_THAT(Expect(2, resume + " --set width=5"),
              AllOf(HasSubstr("width was 4, and is now 5"), HasSubstr("does not fit")));
  EXPECT_THAT(Expect(2, "train classifier.yaml --logdir a --resume"), HasSubstr("model \"dcgan\""));
  EXPECT_THAT(Expect(0, "train gan.yaml --logdir a --resume"), HasSubstr("already at step 8"));
  EXPECT_EQ(scratch.Read("a/config.yaml"), config);
  EXPECT_EQ(scratch.Read("a/log.txt"), log);

  EXPECT_THAT(Expect(0, resume + " --towers 3 --set generator.learning_rate=0.1"),
              AllOf(HasSubstr("keeps its seed, 3"), HasSubstr("towers was 2, and is now 3"),
                    HasSubstr("generator.learning_rate was 0.0002, and is now 0.1"),
                    Not(HasSubstr("steps was"))));
  EXPECT_THAT(Expect(0, "train a --resume --steps 11"), Not(HasSubstr("Warning")));
  EXPECT_EQ(NewestStep("a"), 11);
}

TEST_F(ResumeTest, StatisticsThatAnEditorSavedAreKept) {
  Expect(0, "train classifier.yaml --logdir a --steps 2 --set log.every=1");
  const std::string plain = scratch.Read("a/stats.jsonl");
  std::string wide = "\xff\xfe";
  for (const char byte : absl::StrReplaceAll(plain, {{"\n", "\r\n"}})) wide += {byte, '\0'};
  int steps = 2;
  for (const std::string& saved :
       {wide, absl::StrReplaceAll(plain, {{"\n", "\r"}}), plain.substr(0, plain.size() - 1),
        "\xef\xbb\xbf" + plain, plain + std::string(100, '\0'), plain + R"({"step":1,"co)"}) {
    scratch.Write("a/stats.jsonl", saved);
    Expect(0, absl::StrCat("train a --resume --steps ", ++steps));
    EXPECT_THAT(scratch.Read("a/stats.jsonl"),
                testing::StartsWith(absl::StrCat(plain, R"({"step":)", steps, ",")));
  }
}

TEST_F(ResumeTest, KeysThatTheRunWroteOrLacksAreNoObstacle) {
  Expect(0,
         "train classifier.yaml --logdir a --steps 2 --set optimization.decay.kind=cosine"
         " --set optimization.decay.steps=9");
  Expect(0, "train a --resume --steps 3 --set optimization.decay.kind=none");
  EXPECT_EQ(LastNumber(scratch.Read("a/stats.jsonl"), "cost/learning_rate"), 0.05);
  Expect(0, "train a --logdir b --set optimization.optimizer=sgd");
  EXPECT_THAT(Expect(2, "train a --resume --set optimization.decay.steps=9"),
              HasSubstr("unknown key"));

  const std::string config = scratch.Read("a/config.yaml");
  scratch.Write("a/config.yaml", absl::StrReplaceAll(config, {{"  flip: false\n", ""}}));
  EXPECT_THAT(Expect(0, "train classifier.yaml --logdir a --resume --steps 4"),
              Not(HasSubstr("Warning")));
}

TEST_F(ResumeTest, AStartThatFailsLeavesNothingInTheWay) {
  ASSERT_OK(WriteNpz(scratch / "wrong.npz",
                     {{"x", Tensor(kU8, {4, 8, 8})}, {"y", Tensor::Full(kI32, {4}, 5)}}));
  EXPECT_THAT(Expect(1, "train cropper.yaml --logdir a --data wrong.npz"), HasSubstr("step 1"));
  Expect(0, "train cropper.yaml --logdir a");
  const std::string config = scratch.Read("a/config.yaml");
  Expect(1, "train a --resume --steps 2 --data wrong.npz");
  EXPECT_EQ(scratch.Read("a/config.yaml"), config);
}

TEST_F(ResumeTest, ARunWhoseLogHasNoReaderStillSucceeds) {
  closed_pipe = STDERR_FILENO;
  Expect(0, "train gan.yaml --logdir a");
  EXPECT_THAT(scratch.Read("a/log.txt"), HasSubstr("Finished at step 8"));
}

TEST_F(ResumeTest, AFreshStartKeepsTheEarlierPretraining) {
  Expect(0, "train doubler.yaml --logdir a");
  const std::string pretrained = scratch.Read("a/pretrained.safetensors");
  std::filesystem::remove(scratch / "a/checkpoint-16.safetensors");
  Expect(0, "train a --resume --set pretrain_steps=2");
  EXPECT_TRUE(scratch.Read("a/pretrained-earlier-1.safetensors") == pretrained);
}

TEST_F(ResumeTest, NeverOverwritesAUsersOwnConfigYaml) {
  const std::string own = "# Mine.\n" + scratch.Read("gan.yaml");
  scratch.Write("config.yaml", own);
  EXPECT_THAT(Expect(2, "train config.yaml --logdir . --resume"), HasSubstr("no run wrote"));
  Expect(0, "train config.yaml --resume");
  EXPECT_EQ(NewestStep("train_log/config"), 8);
  EXPECT_EQ(scratch.Read("config.yaml"), own);
}

TEST_F(ResumeTest, AFileSizeLimitFailsLoudlyAndCostsNoCheckpoint) {
  const std::string train =
      "train gan.yaml --logdir a --resume --set noise_size=2000 --set checkpoint.keep=1";
  Expect(0, train);
  file_size_limit = 1'000'000;
  EXPECT_THAT(Expect(1, train + " --steps 12"),
              HasSubstr("cannot write a/checkpoint-12.safetensors: File too large"));
  EXPECT_EQ(Must(ReadNewestCheckpoint(scratch / "a"))->step, 8);
}

TEST_F(ResumeTest, OnATerminalItAsksAndDrawsABar) {
  EXPECT_THAT(OnTerminal(0, "train gan.yaml --logdir a", ""), ContainsRegex("\\[#+\\.+\\] 1/8 "));
  EXPECT_THAT(scratch.Read("a/log.txt"), AllOf(Not(HasSubstr("\r")), Not(HasSubstr("[#"))));
  const std::string again = "train gan.yaml --logdir a --steps ";
  EXPECT_THAT(OnTerminal(2, again + "9", "what\nq\n"), HasSubstr("already holds a run"));
  EXPECT_EQ(NewestStep("a"), 8);
  OnTerminal(0, again + "9", "r\n");
  EXPECT_EQ(NewestStep("a"), 9);
  OnTerminal(0, again + "2", "n\n");
  EXPECT_EQ(NewestStep("a-2"), 2);
  OnTerminal(0, again + "1", "b\n");
  EXPECT_EQ(NewestStep("a"), 1);
  EXPECT_EQ(NewestStep("a.backup-1"), 9);
}

}  // namespace
}  // namespace belfry
