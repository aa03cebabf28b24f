// Grids of other layouts, and `predict`.
#include <unistd.h>

#include <csignal>
#include <thread>

#include "belfry/data/dataset.h"
#include "belfry/formats/image.h"
#include "belfry/formats/npy.h"
#include "belfry/tests/cli/program.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/interop/python.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class PicturesTest : public ProgramTest {
 protected:
  Tensor Read(const std::string& name) const {
    return Must(ReadImage(scratch / name, {.channels = 1}));
  }

  // One pixel of each of a grid's cells of 8x8, by rows.
  std::vector<std::vector<int>> Cells(const std::string& name) const {
    const Tensor grid = Read(name);
    std::vector<std::vector<int>> rows;
    for (int64_t y = 4; y < grid.shape()[0]; y += 10) {
      rows.emplace_back();
      for (int64_t x = 4; x < grid.shape()[1]; x += 10) {
        rows.back().push_back(grid.At(y * grid.shape()[1] + x));
      }
    }
    return rows;
  }

  void WritePicture(const std::string& name, int height, int width,
                    const std::function<int(int y, int x)>& grey) const {
    Tensor picture(kU8, {height, width, 1});
    for (int i = 0; i < height * width; ++i)
      picture.values<uint8_t>()[i] = grey(i / width, i % width);
    scratch.Write(name, Must(EncodePng(picture)));
  }
};

TEST_F(PicturesTest, AConditionalGridHasAClassARow) {
  Expect(0, "train painter.yaml --logdir a --steps 0 --set samples.count=70");
  const auto row = [](int grey) { return std::vector<int>(24, grey); };
  EXPECT_THAT(Cells("a/samples/step-0000000.png"), ElementsAre(row(0), row(51), row(102)));
  Expect(0, "sample a --count 70 --out grid.png");
  EXPECT_TRUE(scratch.Read("grid.png") == scratch.Read("a/samples/step-0000000.png"));
  Expect(0, "sample a --count 70 --out all.npy");
  const Tensor all = Must(ReadNpy(scratch / "all.npy"));
  ASSERT_EQ(all.shape()[0], 70);
  for (int i = 0; i < 70; ++i) EXPECT_EQ(all.At(i * 64), i % 3 * 51);

  EXPECT_THAT(Expect(2, "train painter.yaml --set classes=1"), HasSubstr("has 2 classes"));
  EXPECT_THAT(Expect(2, "predict a grid.png"), HasSubstr("has no latent space"));
}

TEST_F(PicturesTest, AComparisonShowsHeldOutInputResultAndTruth) {
  Expect(0, "train doubler.yaml --logdir a --steps 1");
  // After one step the gain is 0.6, which takes the grey 51 to 81.6.
  const std::vector<int> row = {51, 82, 204};
  EXPECT_THAT(Cells("a/samples/step-0000001.png"), ElementsAre(row, row));
  Expect(0, "sample a --count 1 --out one.png");
  EXPECT_THAT(Cells("one.png"), ElementsAre(row));
  EXPECT_THAT(Expect(2, "sample a --out all.npy"), HasSubstr("predict"));
}

TEST_F(PicturesTest, PredictTakesAnySizeGoesOnAndOverwritesNothing) {
  Expect(0, "train doubler.yaml --logdir a --steps 0");
  const auto slope = [](int y, int x) { return 20 * y + x; };
  WritePicture("in/x.jpg", 5, 11, slope);
  WritePicture("in/x.png", 1, 1, slope);
  WritePicture("in/deep/x.png", 2, 3, slope);
  WritePicture("x.png", 4, 8, slope);
  WritePicture("truth.png", 10, 22, [&](int y, int x) { return slope(y / 2, x / 2); });
  scratch.Write("in/cut.png", scratch.Read("x.png").substr(0, 40));
  scratch.Write("in/.DS_Store", "litter");

  const Outcome outcome = Belfry("predict a absent.png in x.png --out out");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("absent.png"), HasSubstr("in/cut.png"), HasSubstr("2 of 6 inputs")));
  EXPECT_EQ(outcome.out,
            "in/x.jpg -> out/x.png\nin/x.png -> out/x-2.png\nin/deep/x.png -> out/deep/x.png\n"
            "x.png -> out/x-3.png\n");
  EXPECT_TRUE(Read("out/x.png").SameBits(Read("truth.png")));
  EXPECT_EQ(Read("out/x-2.png").shape(), (Shape{2, 2, 1}));

  EXPECT_EQ(Belfry("predict a x.png --out .").out, "x.png -> ./x-2.png\n");
  EXPECT_EQ(Read("x.png").shape(), (Shape{4, 8, 1}));
  EXPECT_THAT(Expect(2, "predict a x.png"), HasSubstr("--out is needed"));
  EXPECT_THAT(Expect(2, "predict a x.png --out x.png"), HasSubstr("cannot create x.png"));
}

TEST_F(PicturesTest, PredictKeepsTheDepthOfTheRunsData) {
  scratch.Write("deep/a.png", DeepPngRow({0, 30000, 30001, 65535}));
  scratch.Write("copier.yaml", "model: copier\nsteps: 0\nbatch_size: 1\ndata: {path: deep}\n");
  Expect(0, "train copier.yaml --logdir a");
  Expect(0, "predict a deep --out out");
  const auto read = [&](const char* folder) {
    const DatasetOptions options = {{.channels = 1, .keep_depth = true}};
    return Must(Must(OpenDataset(scratch / folder, options)).samples.Get(0)).value->at(0);
  };
  EXPECT_TRUE(read("out").SameBits(read("deep")));
}

TEST_F(PicturesTest, PredictNamesTheClassesOfTheTrainingData) {
  for (int i = 0; i < 10; ++i) {
    WritePicture(absl::StrCat("sides/", i % 2 == 0 ? "left/" : "\"right\"/", i, ".png"), 8, 8,
                 [i](int, int x) { return x / 4 == i % 2 ? 240 + i : i; });
  }
  Expect(0, "train classifier.yaml --logdir a --data sides");
  std::filesystem::remove_all(scratch / "sides");
  WritePicture("l.png", 30, 40, [](int, int x) { return x < 20 ? 255 : 0; });
  WritePicture("r.png", 8, 8, [](int, int x) { return x < 4 ? 0 : 255; });

  EXPECT_THAT(Belfry("predict a l.png --top 1").out,
              ContainsRegex("^l.png: left \\((99|100)\\.[0-9]%\\)\n$"));
  Expect(0, "predict a l.png r.png --out out");
  EXPECT_EQ(Must(RunPython({"-c",
                            "import json, sys\n"
                            "for line in map(json.loads, open(sys.argv[1])):\n"
                            "  total = sum(c['probability'] for c in line['classes'])\n"
                            "  print(line['file'], line['classes'][0]['name'], round(total, 5))",
                            scratch / "out/predictions.jsonl"})),
            "l.png left 1.0\nr.png \"right\" 1.0\n");
}

TEST_F(PicturesTest, LargePicturesAreDrawnFewAtATime) {
  Expect(0, "train painter.yaml --set model=counter --steps 0 --set samples.count=0 --logdir a");
  Expect(0, "sample a --count 17 --out all.npy");
  const Tensor all = Must(ReadNpy(scratch / "all.npy"));
  ASSERT_EQ(all.shape()[0], 17);
  EXPECT_EQ(all.At(0), 16);
  EXPECT_EQ(all.At(all.num_elements() - 1), 16);
}

TEST_F(PicturesTest, EpochsOfOneStepDoNotEachGetAGrid) {
  Expect(0, "train gan.yaml --logdir a --steps 300 --set batch_size=50 --set samples.count=1");
  EXPECT_LE(std::distance(std::filesystem::directory_iterator(scratch / "a/samples"), {}), 40);
  EXPECT_TRUE(Exists("a/samples/step-0000300.png"));
}

TEST_F(PicturesTest, PredictKeepsWhatItFinishedWhenKilledOrCutOff) {
  Expect(0, "train classifier.yaml --logdir a --steps 0");
  for (const char* name : {"1.png", "2.png"}) WritePicture(name, 8, 8, [](int, int) { return 9; });
  const auto lines = [&](const std::string& folder) {
    return std::ranges::count(scratch.Read(folder + "/predictions.jsonl"), '\n');
  };
  std::string many;
  for (int i = 0; i < 20'000; ++i) many += " 1.png";
  const pid_t process = Start("predict a --out killed" + many);
  WaitForFile("killed/predictions.jsonl", process);
  while (lines("killed") == 0) std::this_thread::yield();
  kill(process, SIGKILL);
  const Outcome killed = Wait(process);
  EXPECT_EQ(killed.status, -SIGKILL);
  EXPECT_GE(lines("killed"), std::ranges::count(killed.out, '\n'));

  closed_pipe = STDOUT_FILENO;
  Expect(0, "predict a 1.png 2.png --out unread");
  EXPECT_EQ(lines("unread"), 2);
  EXPECT_EQ(Expect(128 + SIGPIPE, "predict a 1.png 2.png"), "");
}

TEST_F(PicturesTest, NamesReachTheTerminalAsText) {
  for (const std::string name : {"e\x1b[2J", "\u732b's\u009b"}) {
    WritePicture("odd/" + name + "/1.png", 8, 8, [](int, int) { return 9; });
  }
  scratch.Write("odd/e\x1b[2J/\x07.png", "");
  Expect(0, "train classifier.yaml --logdir a --steps 0 --data odd --set validation.enabled=false");
  const Outcome outcome = Belfry("predict a odd");
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(" e\\x1b[2J ("), HasSubstr(" \u732b's\\xc2\\x9b (")));
  EXPECT_THAT(outcome.err, HasSubstr("e\\x1b[2J/\\x07.png"));
  EXPECT_EQ((outcome.out + outcome.err).find_first_of("\x1b\x07"), std::string::npos);
}

}  // namespace
}  // namespace belfry
