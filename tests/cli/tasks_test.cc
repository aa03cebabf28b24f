// A program's own task, and what runs and exports know of their data without any code.
#include "belfry/belfry.h"
#include "belfry/tests/cli/program.h"
#include "belfry/tests/interop/python.h"
#include "belfry/tests/support/tensors.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class TasksTest : public ProgramTest {
 protected:
  TasksTest() {
    RandomStream random(5);
    for (const char* name : {"cat/0", "cat/1", "cat/2", "d\"ög/0", "d\"ög/1", "d\"ög/2"}) {
      Tensor picture(kU8, {9 + random.Below(9), 9 + random.Below(9), 3});
      for (uint8_t& value : picture.values<uint8_t>()) value = random.Below(256);
      scratch.Write(absl::StrCat("pets/", name, ".png"), Must(EncodePng(picture)));
    }
    scratch.Write("pets.yaml",
                  "model: normalizer\nsteps: 3\nbatch_size: 2\ndata: {path: pets, holdout: 0.4}\n");
  }
};

TEST_F(TasksTest, AnOwnTaskLearnsOnceAndIsRecalledFromThenOn) {
  scratch.Write("numbers.txt", "1 2 3");
  scratch.Write("guesser.yaml",
                "model: guesser\nsteps: 2\nbatch_size: 2\ndata: {path: numbers.txt}\n");
  Expect(0, "train guesser.yaml --logdir a");
  scratch.Write("numbers.txt", "1 2 3 4 5");
  Expect(0, "train a --resume --steps 4");
  Expect(0, "train a --resume --steps 5 --set optimization.learning_rate=0.5");
  Expect(0, "sample a --count 7 --out drawn.txt");
  EXPECT_EQ(scratch.Read("drawn.txt"), "[7, 3]");
  EXPECT_EQ(LastNumber(Belfry("eval a").out, "count"), 3);
  EXPECT_THAT(Expect(2, "predict a numbers.txt"),
              HasSubstr("the task \"numbers\" has no `predict`"));

  launcher = "./bare";
  EXPECT_THAT(Expect(2, "sample a --out drawn.txt"), HasSubstr("in this program"));
  Expect(0, "export a --out a.belfry");
  const Predictor predictor = Must(Predictor::Load(scratch / "a.belfry"));
  EXPECT_EQ(predictor.outputs()[0].name, "guess");
  EXPECT_EQ(predictor.notes().at("count"), "3");
}

TEST_F(TasksTest, AModelsOwnPreprocessingTravelsWithItsRunAndItsExports) {
  Expect(0, "train pets.yaml --logdir a");
  const std::string by_code = Belfry("predict a pets").out;
  EXPECT_THAT(by_code, HasSubstr("d\"ög ("));
  const double cost = LastNumber(Belfry("eval a").out, "cost");

  launcher = "./bare";
  EXPECT_EQ(Belfry("predict a pets").out, by_code);
  EXPECT_NEAR(LastNumber(Belfry("eval a").out, "cost"), cost, 1e-5);
  Expect(0, "export a --out a.belfry");
  EXPECT_EQ(Belfry("predict a.belfry pets").out, by_code);
  EXPECT_THAT(Expect(2, "predict a.belfry pets --checkpoint best"), HasSubstr("no run's folder"));

  Expect(0, "export a --out a.onnx");
  const std::string script = R"(
import json, sys, onnx
notes = {note.key: note.value for note in onnx.load(sys.argv[1]).metadata_props}
image = json.loads(notes["preprocessing"])["image"]
print(json.loads(notes["class_names"]) == ["cat", "d\"\u00f6g"], [step["kind"] for step in image["steps"]],
      [abs(round(x, 4)) for x in image["mean"] + image["std"]]))";
  EXPECT_THAT(
      Must(RunPython({"-c", script, scratch / "a.onnx"})),
      HasSubstr("True ['resize_short_side', 'center_crop'] [0.0, 0.25, 0.5, 0.2, 0.2, 0.2]"));
}

TEST_F(TasksTest, PreprocessingThatOnlyCodeCanDoIsNeverGuessed) {
  Expect(0, "train pets.yaml --logdir a --set curved=true");
  EXPECT_THAT(Expect(0, "predict a pets"), Not(HasSubstr("Warning")));
  EXPECT_THAT(Expect(0, "export a --out a.belfry"), HasSubstr("cannot hold"));
  EXPECT_THAT(Expect(2, "predict a.belfry pets"), HasSubstr("arrays"));
  launcher = "./bare";
  EXPECT_THAT(Expect(2, "predict a pets"), HasSubstr("without_recipe"));
  EXPECT_THAT(Expect(2, "eval a"), HasSubstr("without_recipe"));
}

TEST_F(TasksTest, AnExportTranslatesPicturesAsItsRunDoes) {
  Expect(0, "train doubler.yaml --logdir a");
  Expect(0, "export a --out a.belfry");
  Expect(0, "predict a pets/cat/1.png --out by_run");
  launcher = "./bare";
  Expect(0, "predict a.belfry pets/cat/1.png --out by_export");
  ExpectSameFile("by_run/1.png", "by_export/1.png");
  EXPECT_THAT(Expect(2, "predict a.belfry pets --reverse --out back"),
              HasSubstr("reverse_prediction"));
}

TEST_F(TasksTest, PredictTakesArraysForARunAndForAnExport) {
  Expect(0, "train gan.yaml --logdir a");
  Expect(0, "export a --out a.belfry");
  const Tensor z = RandomTensor({5, 3}, 1);
  const Tensor want = Must(Must(Predictor::Load(scratch / "a.belfry")).Run({z}))[0];
  ASSERT_OK(WriteNpz(scratch / "in.npz", {{"z", z.Cast(kF64)}, {"unused", z}}));
  ASSERT_OK(WriteNpy(scratch / "in.npy", z));
  launcher = "./bare";
  for (const std::string call : {"a in.npz", "a.belfry in.npz", "a.belfry in.npy"}) {
    std::filesystem::remove_all(scratch / "made");
    Expect(0, "predict " + call + " --out made/out.npz");
    EXPECT_TRUE(Close(Must(ReadNpz(scratch / "made/out.npz")).at("samples"), want, 1e-5)) << call;
  }

  EXPECT_THAT(Expect(2, "predict a.belfry in.npz --out in.npz"), HasSubstr("write over"));
  EXPECT_THAT(Expect(2, "predict a.belfry in.npz"), HasSubstr("npz file"));
  EXPECT_THAT(Expect(1, "predict a.belfry data.npz --out o.npz"),
              AllOf(HasSubstr("no array \"z\""), HasSubstr("x, y")));
  ASSERT_OK(WriteNpz(scratch / "in.npz", {{"z", Tensor(kU8, {5, 3})}}));
  EXPECT_THAT(Expect(1, "predict a.belfry in.npz --out o.npz"), HasSubstr("scale pixels"));
  ASSERT_OK(WriteNpz(scratch / "in.npz", {{"z", Tensor(kF32, {5, 4})}}));
  EXPECT_THAT(Expect(1, "predict a in.npz --out o.npz"),
              HasSubstr("is f32[5, 4], but the model takes f32[?, 3]"));
}

}  // namespace
}  // namespace belfry
