#include "belfry/tests/cli/program.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <thread>

#include "absl/strings/str_split.h"
#include "belfry/examples/dcgan/dcgan.h"
#include "belfry/tests/examples/stand_in_hub.h"
#include "models.h"

namespace belfry {
namespace {

void Redirect(int descriptor, const char* path, int flags) {
  if (dup2(open(path, flags, 0666), descriptor) < 0) _exit(126);
}

}  // namespace

ProgramTest::ProgramTest() {
  static const Scratch kHub;
  if (std::filesystem::is_empty(kHub.path())) UseStandInHub(kHub.path());
  setenv("BELFRY_CACHE", (scratch / "cache").c_str(), 1);
  for (const char* name : {"belfry", "bare"}) {
    std::filesystem::create_symlink(std::filesystem::canonical("/proc/self/exe"), scratch / name);
  }
  constexpr int kCount = 50;
  Tensor images(kU8, {kCount, 8, 8});
  Tensor labels(kI32, {kCount});
  RandomStream random(1);
  for (int i = 0; i < kCount * 64; ++i) {
    const int label = labels.values<int32_t>()[i / 64] = i / 64 % 2;
    images.values<uint8_t>()[i] = random.Below(100) + (i % 8 / 4 == label ? 150 : 0);
  }
  EXPECT_OK(WriteNpz(scratch / "data.npz", {{"x", images}, {"y", labels}}));
  scratch.Write("gan.yaml",
                "model: dcgan\nimage_size: 8\nwidth: 4\nnoise_size: 3\n"
                "steps: 8\nbatch_size: 10\ntowers: 2\ndata:\n  path: data.npz\n");
  scratch.Write("classifier.yaml",
                "model: classifier\nsteps: 40\nbatch_size: 8\ntowers: 2\n"
                "data: {path: data.npz, holdout: 0.2}\nvalidation: {enabled: true}\n"
                "optimization: {learning_rate: 0.05}\n");
  scratch.Write("cropper.yaml",
                "model: cropper\nsteps: 1\nbatch_size: 4\ndata: {path: data.npz}\n");
  scratch.Write("painter.yaml", "model: painter\nbatch_size: 10\ndata: {path: data.npz}\n");
  scratch.Write("doubler.yaml",
                "model: doubler\nsteps: 16\npretrain_steps: 10\nbatch_size: 4\ntowers: 2\n"
                "generator: {optimizer: sgd, learning_rate: 0.1}\n");
}

pid_t ProgramTest::Start(const std::string& command, const char* terminal) const {
  std::vector<std::string> words = absl::StrSplit(launcher + " " + command, ' ', absl::SkipEmpty());
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  const pid_t process = fork();
  if (process != 0) return process;
  if (chdir(scratch.path().c_str()) != 0 || setsid() < 0) _exit(126);
  const rlimit limit{static_cast<rlim_t>(file_size_limit), static_cast<rlim_t>(file_size_limit)};
  if (file_size_limit > 0) setrlimit(RLIMIT_FSIZE, &limit);
  Redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
  Redirect(STDOUT_FILENO, "stdout", O_WRONLY | O_CREAT | O_TRUNC);
  Redirect(STDERR_FILENO, "stderr", O_WRONLY | O_CREAT | O_TRUNC);
  if (int ends[2]; closed_pipe >= 0 && pipe(ends) == 0) {
    close(ends[0]);
    dup2(ends[1], closed_pipe);
  }
  if (terminal != nullptr) {
    Redirect(STDIN_FILENO, terminal, O_RDWR);
    Redirect(STDERR_FILENO, terminal, O_RDWR);
  }
  execv(arguments[0], arguments.data());
  _exit(127);
}

Outcome ProgramTest::Wait(pid_t process) const {
  int status = 0;
  EXPECT_EQ(waitpid(process, &status, 0), process);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), scratch.Read("stdout"),
          scratch.Read("stderr")};
}

std::string ProgramTest::Expect(int status, const std::string& command) const {
  const Outcome outcome = Belfry(command);
  EXPECT_EQ(outcome.status, status) << command << "\n" << outcome.err;
  return outcome.err;
}

void ProgramTest::WaitForFile(const std::string& name, pid_t process) const {
  while (true) {
    siginfo_t info{};
    waitid(P_PID, process, &info, WEXITED | WNOHANG | WNOWAIT);
    if (Exists(name)) return;
    ASSERT_EQ(info.si_pid, 0) << "it ended without " << name << "\n" << scratch.Read("stderr");
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

std::string ProjectFile(const std::string& name) { return std::filesystem::absolute(name); }

double LastNumber(const std::string& json, const std::string& key) {
  const size_t start = json.rfind("\"" + key + "\":");
  return start == std::string::npos ? NAN : std::stod(json.substr(start + key.size() + 3));
}

}  // namespace belfry

int main(int argc, char** argv) {
  const std::string name = std::filesystem::path(argv[0]).filename();
  if (name == "bare") return belfry::Main(argc, argv, {});
  if (name == "belfry") {
    using belfry::Model;
    if (!belfry::RegisterOwnKinds().ok()) return 125;
    return belfry::Main(
        argc, argv,
        {examples::DcganModel(), Model::Of<belfry::Classifier>("classifier"),
         Model::Of<belfry::Painter>("painter"), Model::Of<belfry::Doubler>("doubler"),
         Model::Of<belfry::Cropper>("cropper"), Model::Of<belfry::Counter>("counter"),
         Model::Of<belfry::Copier>("copier"), Model::Of<belfry::FourLosses>("four_losses"),
         Model::Of<belfry::Normalizer>("normalizer"), Model::Of<belfry::Guesser>("guesser"),
         Model::Of<belfry::Changeable>("changeable")});
  }
  ::testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
