// What Belfry asks of the driver and of NCCL, and makes of their answers, against stand-ins.
#include <dlfcn.h>

#include <cstdlib>
#include <future>

#include "belfry/backends/backends.h"
#include "belfry/backends/cuda/cuda_driver.h"
#include "belfry/backends/cuda/search.h"
#include "belfry/backends/gpu_count.h"
#include "belfry/tests/cli/program.h"

namespace belfry::internal {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class DriverTest : public ProgramTest {
 protected:
  DriverTest() {
    unsetenv("CUDA_VISIBLE_DEVICES");
    for (const char* name : {"STAND_IN_INIT", "STAND_IN_VERSION", "STAND_IN_NCCL"}) unsetenv(name);
    setenv("LD_LIBRARY_PATH", folder.c_str(), 1);
    setenv("BELFRY_CACHE", scratch.path().c_str(), 1);
    CallsOf(cuda);
    CallsOf(nccl);
  }

  ~DriverTest() override {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    unsetenv("LD_LIBRARY_PATH");
  }

  static std::string CallsOf(void* library) {
    return reinterpret_cast<const char* (*)()>(dlsym(library, "TakeCalls"))();
  }

  static absl::StatusOr<std::unique_ptr<gpu::Communicator>> Connect(double timeout_seconds) {
    return Must(cuda::LoadDriver())->Connect(std::vector{0}, nullptr, timeout_seconds);
  }

  const std::filesystem::path folder = std::filesystem::absolute("tests/gpu/stand_ins");
  // Once they are open, their names lead to them.
  void* const cuda = dlopen((folder / "libcuda.so.1").c_str(), RTLD_NOW);
  void* const nccl = dlopen((folder / "libnccl.so.2").c_str(), RTLD_NOW);
};

TEST_F(DriverTest, OnlyAMachineWithoutACardHasNoGpus) {
  EXPECT_EQ(CountGpus(), 1);
  setenv("STAND_IN_VERSION", "12020", 1);
  EXPECT_EQ(CountGpus(), 1);
  setenv("STAND_IN_VERSION", "11080", 1);
  EXPECT_ERROR(FindGpus(), "it is for CUDA 11, and Belfry needs 12");
  EXPECT_THROW(CountGpus(), std::runtime_error);
  for (const std::string code : {"802", "803", "999"}) {
    setenv("STAND_IN_INIT", code.c_str(), 1);
    EXPECT_ERROR(FindGpus(), "driver cannot be used: CUDA error " + code + " in cuInit");
  }
  setenv("STAND_IN_INIT", "100", 1);
  EXPECT_EQ(CountGpus(), 0);
}

TEST_F(DriverTest, ABrokenDriverStopsACommandThatDoesNotNameCpus) {
  setenv("STAND_IN_INIT", "803", 1);
  EXPECT_THAT(Expect(2, "train gan.yaml --logdir run"),
              AllOf(HasSubstr("CUDA error 803"), HasSubstr("--devices cpu:0")));
  EXPECT_FALSE(Exists("run"));
  EXPECT_THAT(Expect(0, "train gan.yaml --logdir run --devices cpu:0,cpu:1"),
              StartsWith("Running on cpu:0, cpu:1, in float32.\n"));
  EXPECT_THAT(Expect(2, "sample run --out grid.png"), HasSubstr("CUDA error 803"));
  Expect(0, "sample run --out grid.png --devices cpu:0");
}

TEST_F(DriverTest, AGraphIsUploadedWhenItIsCaptured) {
  const auto stream = Must(Must(Must(cuda::LoadDriver())->Open(0, {}))->NewStream());
  const auto recording = Must(stream->Capture([] { return absl::OkStatus(); }));
  EXPECT_EQ(CallsOf(cuda), "cuGraphUpload\n");
  ASSERT_OK(recording->Replay());
  EXPECT_EQ(CallsOf(cuda), "cuGraphLaunch\n");
}

TEST_F(DriverTest, ConnectingEndsAtTheDeadlineOrWithNcclsOwnWords) {
  setenv("STAND_IN_NCCL", "connecting", 1);
  EXPECT_ERROR(Connect(0.05), "NCCL had not connected the devices after 0.05 seconds");
  EXPECT_EQ(CallsOf(nccl), "a communicator that does not block\nncclCommAbort\n");
  setenv("STAND_IN_NCCL", "failing", 1);
  EXPECT_ERROR(Connect(100), "a system error. The peer closed its socket");
}

TEST_F(DriverTest, AnAbortEndsALaunchThatWaitsForAPeer) {
  setenv("STAND_IN_NCCL", "launching", 1);
  auto communicator = Must(Connect(100));
  const auto stream = Must(Must(Must(cuda::LoadDriver())->Open(0, {}))->NewStream());
  const auto program = Must(communicator->Plan(
      {{{kF32, {5}}, {kF32, {7}}}, {{Route::Kind::kReduce, 0}, {Route::Kind::kShare, 0}}}, 0));
  std::array<float, 17> memory{};
  const std::vector<gpu::Operand> operands = {{&memory[0], 20, false},
                                              {&memory[5], 28, false},
                                              {&memory[12], 20, true},
                                              {nullptr, 0, true}};
  auto launch = std::async(std::launch::async, [&] { return program->Launch(*stream, operands); });
  std::string calls;
  while (calls.find("ncclBroadcast") == std::string::npos) calls += CallsOf(nccl);
  EXPECT_THAT(calls, HasSubstr("ncclReduce of 5 to 0\nncclBroadcast of 7 from 0 in place\n"));
  communicator->Abort();
  EXPECT_ERROR(launch.get(), "another device failed");
  communicator.reset();
  EXPECT_EQ(CallsOf(nccl), "ncclCommAbort\n");
}

TEST_F(DriverTest, LibrariesAreFoundInAToolkitACondaEnvironmentOrWheels) {
  const std::string path = std::getenv("PATH");
  const std::filesystem::path python =
      scratch.Write("bin/python3", "#!/bin/sh\necho\necho " + (scratch / "site").string() + "\n");
  std::filesystem::permissions(python, std::filesystem::perms::owner_all);
  setenv("PATH", python.parent_path().c_str(), 1);
  setenv("CUDA_HOME", (scratch / "toolkit").c_str(), 1);
  setenv("CONDA_PREFIX", (scratch / "conda").c_str(), 1);
  EXPECT_EQ(cuda::Locate("libsome.so.9"), std::nullopt);
  // Each comes before the last.
  for (const std::string place : {"site/nvidia/some/lib", "conda/lib", "toolkit/lib64"}) {
    const std::filesystem::path file = scratch.Write(place + "/libsome.so.9", "");
    EXPECT_EQ(cuda::Locate("libsome.so.9"), file.string());
  }
  EXPECT_EQ(cuda::Locate("libm.so.6"), "libm.so.6");

  // A release that no machine has stands for the driver's.
  scratch.Write("site/nvidia/cuda_nvrtc/lib/libnvrtc.so.21", "");
  scratch.Write("site/nvidia/cuda_nvrtc/lib/libnvrtc.so.20", "");
  scratch.Write("site/nvidia/cublas/lib/libcublasLt.so.20", "");
  EXPECT_EQ(cuda::ChooseCudaRelease(21), 20);
  setenv("PATH", path.c_str(), 1);
}

}  // namespace
}  // namespace belfry::internal
