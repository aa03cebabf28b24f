// Jobs of real MPI processes on this machine.
#include <csignal>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "belfry/belfry.h"
#include "belfry/tests/cli/program.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kEndless[] =
    "train gan.yaml --logdir run --steps 100000000 --checkpoint-every 5 --set checkpoint.keep=0"
    " --set steps_per_epoch=100000";

class MpiTest : public ProgramTest {
 protected:
  MpiTest() {
    for (const char* name : {"XML_OUTPUT_FILE", "TEST_PREMATURE_EXIT_FILE", "GTEST_OUTPUT"})
      unsetenv(name);
    setenv("HOME", scratch.path().c_str(), /*overwrite=*/0);
    fs::create_directory_symlink(ProjectFile("tests"), scratch / "tests");
  }

  static std::string Mpirun() {
    return fs::canonical("external/conda/mpirun").replace_filename("mpirun").string() +
           " --allow-run-as-root --oversubscribe --bind-to none";
  }

  void UseProcesses(int count) {
    launcher = count == 1 ? "./belfry" : absl::StrCat(Mpirun(), " -n ", count, " ./belfry");
  }

  // The process of that rank among those that `mpirun` started.
  static pid_t ProcessOf(pid_t mpirun, int rank) {
    for (const fs::path& folder : fs::directory_iterator("/proc")) {
      const std::string status = internal::ReadFile(folder / "status", 1 << 20).value_or("");
      if (!absl::StrContains(status, absl::StrCat("\nPPid:\t", mpirun, "\n"))) continue;
      const std::string wanted = absl::StrCat("OMPI_COMM_WORLD_RANK=", rank) + '\0';
      if (absl::StrContains(Must(internal::ReadFile(folder / "environ", 1 << 20)), wanted)) {
        return std::stoi(folder.filename());
      }
    }
    throw std::runtime_error("the job has no such rank");
  }

  // Sends the signal to one rank of a job that has saved.
  Outcome Strike(int processes, int rank, int signal, const std::string& options = "") {
    UseProcesses(processes);
    const pid_t mpirun = Start(absl::StrCat(kEndless, " --towers ", processes, options));
    WaitForFile("run/checkpoint-10.safetensors", mpirun);
    kill(ProcessOf(mpirun, rank), signal);
    return Wait(mpirun);
  }

  void ExpectWholeCheckpoints() const {
    const std::vector<int64_t> steps = Must(CheckpointSteps(scratch / "run"));
    EXPECT_FALSE(steps.empty());
    for (const int64_t step : steps)
      EXPECT_OK(ReadCheckpoint(CheckpointPath(scratch / "run", step)));
  }
};

// As under srun --gpus-per-task=1, where every process calls its own card number 0.
TEST_F(MpiTest, TellsCardsApartByTheirUuids) {
  if (BELFRY_HAS_CUDA == 0) GTEST_SKIP() << "There is no CUDA toolkit.";
  for (const auto& [differs_by, answers] :
       {std::pair("OMPI_COMM_WORLD_RANK", "own\nown\n"), {"HOME", "shared\nshared\n"}}) {
    launcher = absl::StrCat(Mpirun(),
                            " -n 2 /usr/bin/env CUDA_VISIBLE_DEVICES=0 STAND_IN_CARD=", differs_by,
                            " LD_LIBRARY_PATH=tests/gpu/stand_ins");
    EXPECT_EQ(Belfry("tests/mpi/in_cluster --shares-cards").out, answers);
  }
}

class ProcessCountTest : public MpiTest, public ::testing::WithParamInterface<int> {};

TEST_P(ProcessCountTest, PassesTheTestsThatRunInACluster) {
  launcher = absl::StrCat(Mpirun(), " -n ", GetParam());
  const Outcome outcome = Belfry("tests/mpi/in_cluster");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("PASSED"));
}

TEST_P(ProcessCountTest, TheMainJobGivesTheBytesOfOneProcess) {
  const std::string job = absl::StrCat("train ", ProjectFile("examples/dcgan/fashion.yaml"),
                                       " --data data.npz --steps 3 --set steps_per_epoch=3 --set "
                                       "trainer.threads_per_device=1 --towers ",
                                       GetParam());
  Expect(0, job + " --logdir one");
  UseProcesses(GetParam());
  const std::string log = Expect(0, job + " --logdir many");
  EXPECT_EQ(log.find("Finished at step 3"), log.rfind("Finished at step 3"));
  ExpectSameFile("one/checkpoint-3.safetensors", "many/checkpoint-3.safetensors");
  ExpectSameFile("one/samples/step-0000003.png", "many/samples/step-0000003.png");
}

INSTANTIATE_TEST_SUITE_P(, ProcessCountTest, ::testing::Values(2, 4));

TEST_F(MpiTest, ResumesOverOtherProcessesThatShareNoFolder) {
  const std::string job =
      "train classifier.yaml --towers 4 --set checkpoint.best.metric=test/cost --logdir ";
  Expect(0, job + "whole");
  UseProcesses(4);
  Expect(0, job + "run --steps 15");

  fs::create_directory(scratch / "elsewhere");
  const std::string resume =
      absl::StrCat((scratch / "belfry").string(), " train run --resume --steps 30");
  launcher = Mpirun();
  EXPECT_THAT(Expect(0, absl::StrCat("-n 1 ", resume, " : -n 2 --wdir ",
                                     (scratch / "elsewhere").string(), " ", resume)),
              HasSubstr("4 towers in 3 processes"));
  EXPECT_TRUE(fs::is_empty(scratch / "elsewhere"));

  UseProcesses(1);
  Expect(0, "train run --resume --steps 40");
  ExpectSameFile("whole/checkpoint-40.safetensors", "run/checkpoint-40.safetensors");
  ExpectSameFile("whole/best.safetensors", "run/best.safetensors");
}

TEST_F(MpiTest, AStopAskedOfOneRankStopsAllWithACheckpoint) {
  const Outcome outcome = Strike(3, 2, SIGTERM);
  EXPECT_EQ(outcome.status, 128 + SIGTERM) << outcome.err;
  const int64_t step = Must(CheckpointSteps(scratch / "run")).back();
  EXPECT_THAT(outcome.err, HasSubstr(absl::StrCat("Stopped at step ", step, " ")));
  EXPECT_THAT(outcome.err, Not(HasSubstr("Error")));
  ExpectWholeCheckpoints();
}

TEST_F(MpiTest, ARankThatDiesEndsTheJob) {
  for (const int rank : {0, 1}) {
    fs::remove_all(scratch / "run");
    const Outcome outcome = Strike(2, rank, SIGKILL);
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(absl::StrCat("rank ", rank)));
    ExpectWholeCheckpoints();
  }
}

TEST_F(MpiTest, ARankThatHangsIsNamedAtTheDeadline) {
  const Outcome outcome = Strike(3, 1, SIGSTOP, " --set mpi.timeout_seconds=5");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("rank 1 had not come after 5 seconds"));
  ExpectWholeCheckpoints();
}

TEST_F(MpiTest, ARankThatRunsOutOfDataEndsTheJob) {
  launcher = Mpirun() + " -n 2";
  EXPECT_THAT(Expect(1, "tests/mpi/in_cluster --run-out-of-data run"),
              HasSubstr("step 6: the data has ended"));
  ExpectWholeCheckpoints();
  EXPECT_EQ(Must(CheckpointSteps(scratch / "run")).back(), 5);
}

TEST_F(MpiTest, ARankWithAnotherConfigurationOrOtherDataIsNamed) {
  ASSERT_OK(WriteNpz(scratch / "less.npz", {{"x", Tensor(kU8, {20, 8, 8})}}));
  launcher = Mpirun();
  const std::string job = " ./belfry train gan.yaml --towers 3 --logdir run";
  const std::string both = absl::StrCat("-n 1", job, " : -n 1", job, " ODD : -n 1", job);
  const std::string log =
      Expect(2, absl::StrReplaceAll(both, {{"ODD", "--set generator.beta1=0.25"}}));
  EXPECT_THAT(
      log, HasSubstr("rank 1 differs in its configuration:\n  rank 1 has generator.beta1: 0.25"));
  EXPECT_THAT(Expect(2, absl::StrReplaceAll(both, {{"ODD", "--data less.npz"}})),
              HasSubstr("rank 1 has 20 samples"));
  EXPECT_FALSE(Exists("run"));
}

TEST_F(MpiTest, AnErrorOfOneRankIsToldWithItsNumber) {
  launcher = Mpirun();
  const std::string job = " ./belfry train gan.yaml --logdir run";
  EXPECT_THAT(Expect(2, absl::StrCat("-n 1", job, " : -n 1", job, " --data absent")),
              HasSubstr("Rank 1: Error: "));
  UseProcesses(3);
  EXPECT_THAT(Expect(2, "train gan.yaml"), HasSubstr("each of the 3 processes needs one"));
}

TEST_F(MpiTest, OneProcessNeedsNoMpi) {
  setenv("BELFRY_MPI_LIBRARY", "absent.so", 1);
  Expect(0, "train gan.yaml --logdir one");
  UseProcesses(2);
  EXPECT_THAT(Expect(1, "train gan.yaml --logdir two"),
              HasSubstr("several processes need Open MPI"));
  unsetenv("BELFRY_MPI_LIBRARY");
}

TEST_F(MpiTest, BFloat16HalvesTheBytesOfAStep) {
  UseProcesses(2);
  const double gradients = 550929 * 4;  // Half to be summed, and half as the sum.
  EXPECT_NEAR(LastNumber(Belfry("bench mlp --steps 2").out, "sent_bytes_per_step"), gradients, 100);
  EXPECT_NEAR(LastNumber(Belfry("bench mlp --steps 2 --wire bf16").out, "sent_bytes_per_step"),
              gradients / 2, 100);
}

}  // namespace
}  // namespace belfry
