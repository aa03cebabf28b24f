// A run's graph.pb counts, whatever becomes of its model's code, and whoever edits it.
#include "belfry/belfry.h"
#include "belfry/data/subprocess.h"
#include "belfry/tests/cli/program.h"
#include "belfry/tests/interop/python.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class TruthTest : public ProgramTest {
 protected:
  // Turns each tanh of the run's binary graph into a sigmoid, and then runs `also` on `file`.
  void EditInPython(const std::string& run, const std::string& also = "pass") const {
    ASSERT_OK(internal::RunProgram({ProjectFile("external/conda/protoc"),
                                    "-I" + ProjectFile("proto"), "--python_out=.", "graph.proto"},
                                   scratch.path(), scratch / "log"));
    const std::string script = R"(
import pathlib, sys
sys.path.append(sys.argv[1])
import graph_pb2
path = pathlib.Path(sys.argv[2])
file = graph_pb2.GraphFile.FromString(path.read_bytes())
for node in file.graph.nodes:
    if node.op == "Tanh": node.op = "Sigmoid"
exec(sys.argv[3])
path.write_bytes(file.SerializeToString()))";
    ASSERT_OK(RunPython({"-c", script, scratch.path(), scratch / run / "graph.pb", also}));
  }

  double ValueOf(const std::string& run, const std::string& variable) const {
    return Must(ReadNewestCheckpoint(scratch / run))->variables.at(variable).At(0);
  }
};

TEST_F(TruthTest, AGraphThatIsEditedInPlaceServesEverySubcommand) {
  for (const char* run : {"sealed", "unsealed", "plain"}) {
    Expect(0, absl::StrCat("train gan.yaml --steps 2 --set data.holdout=0.2 --logdir ", run));
  }
  EditInPython("unsealed", "file.ClearField('length'); file.ClearField('crc32c')");
  EditInPython("sealed");
  EXPECT_THAT(Expect(1, "inspect sealed/graph.pb"), HasSubstr("belfry seal"));
  EXPECT_THAT(Expect(1, "sample sealed --out a.npy"), HasSubstr("belfry seal"));
  EXPECT_THAT(Expect(1, "train sealed --resume --steps 3"), HasSubstr("belfry seal"));
  Expect(0, "seal sealed/graph.pb");

  for (const std::string run : {"sealed", "unsealed"}) {
    Expect(0, "train " + run + " --resume --steps 4");
    Expect(0, "train gan.yaml --set data.holdout=0.2 --resume --logdir " + run);
    // A sigmoid gives the light half of the greys.
    Expect(0, "sample " + run + " --out a.npy");
    EXPECT_GT(Must(ReadNpy(scratch / "a.npy")).At(0), 170);
    Expect(0, "export " + run + " --out a.belfry");
    EXPECT_THAT(Belfry("inspect a.belfry").out,
                AllOf(HasSubstr("Sigmoid"), Not(HasSubstr("Tanh"))));
    Expect(0, "eval " + run);
  }
  ExpectSameFile("sealed/checkpoint-8.safetensors", "unsealed/checkpoint-8.safetensors");
  Expect(0, "train plain --resume --steps 8");
  EXPECT_NE(ValueOf("plain", "gen/fc/W"), ValueOf("sealed", "gen/fc/W"));

  const std::string edited = scratch.Read("sealed/graph.pb");
  EXPECT_THAT(Expect(0, "train sealed --resume --steps 9 --set generator.learning_rate=1"),
              HasSubstr("lacks the edits"));
  EXPECT_TRUE(scratch.Read("sealed/graph-earlier-1.pb") == edited);
}

TEST_F(TruthTest, SealRefusesWhatTheVerifierDoes) {
  Expect(0, "train gan.yaml --steps 1 --logdir a");
  EditInPython("a", "file.graph.nodes[-1].op = 'Nonsense'");
  const std::string edited = scratch.Read("a/graph.pb");
  EXPECT_THAT(Expect(1, "seal a/graph.pb"), HasSubstr("Nonsense"));
  EXPECT_TRUE(scratch.Read("a/graph.pb") == edited);
  Expect(2, "seal absent.pb");
}

TEST_F(TruthTest, ChangedCodeCountsOnlyWhenItIsAskedFor) {
  scratch.Write("c.yaml",
                "model: changeable\nsteps: 1\nbatch_size: 5\ndata: {path: data.npz, holdout: 0.2}\n"
                "optimization: {optimizer: sgd, learning_rate: 1}\n");
  Expect(0, "train c.yaml --logdir a");
  EXPECT_THAT(Expect(0, "train a --resume --steps 2"), Not(HasSubstr("other ops")));
  launcher = "/usr/bin/env SLOPE=10 ./belfry";
  EXPECT_THAT(Expect(0, "train a --resume --steps 3"),
              HasSubstr("Warning: the run goes on with its own graph"));
  EXPECT_EQ(ValueOf("a", "w"), -3);
  const Outcome scored = Belfry("eval a");
  EXPECT_EQ(LastNumber(scored.out, "cost"), -3);
  EXPECT_THAT(scored.err, HasSubstr("stored_graph=false"));
  EXPECT_EQ(LastNumber(Belfry("eval a --set trainer.stored_graph=false").out, "cost"), -30);

  Expect(0, "train a --resume --steps 4 --set trainer.stored_graph=false");
  EXPECT_EQ(ValueOf("a", "w"), -13);
  EXPECT_THAT(Expect(0, "eval a"), Not(HasSubstr("Warning")));

  // Its callbacks are code too, but scoring does without them.
  launcher = "./bare";
  EXPECT_EQ(LastNumber(Belfry("eval a").out, "cost"), -130);
  EXPECT_THAT(Expect(2, "train a --resume --steps 5"), HasSubstr("its callbacks"));
}

TEST_F(TruthTest, TheGraphScoresAsTheModelDoesAlsoWithoutValidation) {
  Expect(0, "train gan.yaml --logdir a --set data.holdout=0.2");
  const std::string by_model = Belfry("eval a --set trainer.stored_graph=false").out;
  launcher = "./bare";
  EXPECT_EQ(Belfry("eval a").out, by_model);
  EXPECT_THAT(Expect(0,
                     "train gan.yaml --logdir a --resume --steps 10 --set data.holdout=0.2 --set "
                     "validation.enabled=true"),
              HasSubstr("test/g_loss"));
}

TEST_F(TruthTest, InspectPrintsThePlanAfterAnyPass) {
  Expect(0, "train gan.yaml --logdir a --steps 1");
  EXPECT_THAT(Belfry("inspect a/graph.pb --plan").out,
              AllOf(ContainsRegex(
                        "cpu:1 %[0-9]+:f32[^\n]*@[0-9]+ = Conv2D[^\n]* by [^\n]*# tower1/discrim"),
                    HasSubstr("@gen/fc/W"), HasSubstr("arena cpu:0")));
  EXPECT_THAT(Belfry("inspect a/graph.pb --plan --after lower").out,
              AllOf(HasSubstr("= Tanh("), Not(HasSubstr("Loop"))));
  EXPECT_THAT(Belfry("inspect a/graph.pb --plan --skip fuse-loops").out, HasSubstr("Loop{Tanh}"));
  EXPECT_THAT(Expect(2, "inspect a/graph.pb --plan --after fusion"), HasSubstr("fuse-loops"));
}

}  // namespace
}  // namespace belfry
