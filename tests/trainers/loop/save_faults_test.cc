// The linker sends Belfry's file operations through the wrappers below.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <set>

#include "belfry/trainers/loop/checkpoint_writer.h"
#include "rig.h"

namespace {

enum class Fault { kFailOnce, kFailFromThen, kDie };

constexpr int kDied = 77;

// The operations to let through before the fault, which is off while this is negative.
std::atomic<int> countdown = -1;
Fault fault = Fault::kFailOnce;
std::set<std::string> struck;

bool Strikes(const char* operation) {
  if (countdown < 0) return false;
  if (countdown-- > 0) return false;
  if (fault == Fault::kDie) _exit(kDied);
  if (fault == Fault::kFailFromThen) countdown = 0;
  struck.insert(operation);
  errno = ENOSPC;
  return true;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
int __real_open(const char* path, int flags, ...);
ssize_t __real_write(int file, const void* bytes, size_t count);
int __real_fsync(int file);
int __real_close(int file);
int __real_rename(const char* from, const char* to);
int __real_unlink(const char* path);

int __wrap_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = (flags & O_CREAT) != 0 ? va_arg(rest, int) : 0;
  va_end(rest);
  return Strikes("open") ? -1 : __real_open(path, flags, mode);
}
// In short pieces while a fault is due, so that it also strikes within a tensor or the header.
ssize_t __wrap_write(int file, const void* bytes, size_t count) {
  if (Strikes("write")) return -1;
  return __real_write(file, bytes, countdown < 0 ? count : std::min<size_t>(count, 100));
}
int __wrap_fsync(int file) { return Strikes("fsync") ? -1 : __real_fsync(file); }
int __wrap_close(int file) {
  const int result = __real_close(file);
  return Strikes("close") ? -1 : result;
}
int __wrap_rename(const char* from, const char* to) {
  return Strikes("rename") ? -1 : __real_rename(from, to);
}
int __wrap_unlink(const char* path) { return Strikes("unlink") ? -1 : __real_unlink(path); }
}
// NOLINTEND(bugprone-reserved-identifier)

namespace belfry {
namespace {

using ::testing::AnyOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SaveFaultsTest : public LoopTest {
 protected:
  ~SaveFaultsTest() override { countdown = -1; }

  // The fault strikes after that many operations, if they are not negative.
  static absl::Status Save(const std::filesystem::path& path, int step, int operations = -1) {
    const Checkpoint checkpoint{{{"w", Tensor::Full(kF32, {40}, step)}}, step};
    const RunFolder folder = Must(RunFolder::Open(path, ExistingRun::kResume));
    countdown = operations;
    absl::Status status = internal::CheckpointWriter(folder, /*keep=*/1)
                              .Save(checkpoint, {.numbered = true, .best = true});
    countdown = -1;
    return status;
  }

  // Holds the checkpoint of step 1.
  std::filesystem::path NewFolder() {
    std::filesystem::path folder = scratch / std::to_string(folders_++);
    std::filesystem::create_directory(folder);
    EXPECT_OK(Save(folder, 1));
    return folder;
  }

  // Gives the step of the newest.
  int64_t ExpectOldOrNew(const std::filesystem::path& folder) {
    RunFolder resumed = Must(RunFolder::Open(folder, ExistingRun::kResume));
    const Checkpoint newest = resumed.resume_point().value();
    const Checkpoint best = Must(ReadCheckpoint(folder / "best.safetensors"));
    for (const Checkpoint& checkpoint : {newest, best}) {
      EXPECT_THAT(checkpoint.step, AnyOf(1, 2));
      EXPECT_TRUE(
          SameBits(checkpoint.variables, {{"w", Tensor::Full(kF32, {40}, checkpoint.step)}}));
    }
    EXPECT_GE(best.step, newest.step);
    EXPECT_EQ(log, "") << "no damaged file may have a checkpoint's name";
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      EXPECT_NE(file.path().extension(), ".tmp");
    }
    return newest.step;
  }

 private:
  int folders_ = 0;
};

TEST_F(SaveFaultsTest, AFailureOfAnyOperationLeavesTheOldOrTheNewCheckpoint) {
  for (const Fault kind : {Fault::kFailOnce, Fault::kFailFromThen}) {
    std::set<std::string> all_struck;
    fault = kind;
    for (int position = 0; position == 0 || !struck.empty(); ++position) {
      SCOPED_TRACE(position);
      const std::filesystem::path folder = NewFolder();
      struck.clear();
      const absl::Status status = Save(folder, 2, position);
      const int64_t step = ExpectOldOrNew(folder);
      // Only the closing of a folder that has been flushed may fail unreported.
      if (status.ok()) {
        EXPECT_EQ(step, 2);
        EXPECT_THAT(struck, ::testing::IsSubsetOf({"close"}));
      } else {
        EXPECT_ERROR(status, "No space left on device");
      }
      all_struck.insert(struck.begin(), struck.end());
    }
    EXPECT_THAT(all_struck, ElementsAre("close", "fsync", "open", "rename", "unlink", "write"));
  }
}

TEST_F(SaveFaultsTest, DyingAtAnyOperationLeavesTheOldOrTheNewCheckpoint) {
  fault = Fault::kDie;
  std::set<int64_t> steps;
  for (int position = 0, exit_status = kDied; exit_status == kDied; ++position) {
    SCOPED_TRACE(position);
    const std::filesystem::path folder = NewFolder();
    const pid_t child = fork();
    if (child == 0) _exit(Save(folder, 2, position).ok() ? 0 : 1);
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_TRUE(WIFEXITED(status));
    exit_status = WEXITSTATUS(status);
    ASSERT_THAT(exit_status, AnyOf(0, kDied));
    if (const int64_t step = ExpectOldOrNew(folder); exit_status == kDied) steps.insert(step);
  }
  EXPECT_THAT(steps, ElementsAre(1, 2));
}

TEST_F(SaveFaultsTest, AFullDiskStopsTheRunAndCostsNoCheckpoint) {
  ASSERT_OK(Run("run", {.steps = 4, .keep_checkpoints = 1}));
  fault = Fault::kFailFromThen;
  int64_t reached = 0;
  const CallbackPtr fill_disk = OnTrigger([&](TrainLoop& loop) {
    reached = loop.step();
    countdown = 0;
    return absl::OkStatus();
  });
  const auto result = Run("run", {.steps = 1000,
                                  .keep_checkpoints = 1,
                                  .callbacks = {EverySteps(1, fill_disk), ModelSaver()}});
  countdown = -1;
  EXPECT_THAT(MessageOf(result), HasSubstr("checkpoint-5.safetensors: No space left on device"));
  EXPECT_LE(reached, 10);
  EXPECT_EQ(Must(ReadNewestCheckpoint(scratch / "run"))->step, 4);
}

}  // namespace
}  // namespace belfry
