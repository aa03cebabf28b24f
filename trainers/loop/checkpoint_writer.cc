#include "belfry/trainers/loop/checkpoint_writer.h"

#include <unistd.h>

#include <cerrno>

#include "belfry/base/status.h"
#include "belfry/trainers/loop/run_folder.h"

namespace belfry::internal {

absl::Status SaveInFolder(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                          SaveRequest request, int keep) {
  // First, because a run that resumes from the numbered one takes this one for written.
  if (request.best) {
    BELFRY_RETURN_IF_ERROR(WriteCheckpoint(folder / "best.safetensors", checkpoint));
  }
  if (!request.numbered) return absl::OkStatus();
  BELFRY_RETURN_IF_ERROR(WriteCheckpoint(CheckpointPath(folder, checkpoint.step), checkpoint));
  if (keep == 0) return absl::OkStatus();

  BELFRY_ASSIGN_OR_RETURN(std::vector<int64_t> steps, CheckpointSteps(folder));
  // Any later ones are damaged, or the run would have resumed from them. They do not count.
  std::erase_if(steps, [&](int64_t step) { return step > checkpoint.step; });
  for (int64_t i = 0; i < std::ssize(steps) - keep; ++i) {
    const std::filesystem::path old = CheckpointPath(folder, steps[i]);
    if (unlink(old.c_str()) != 0 && errno != ENOENT) {
      const int error = errno;
      return absl::ErrnoToStatus(error, "cannot remove " + old.string());
    }
  }
  return absl::OkStatus();
}

void CheckpointWriter::Start(Checkpoint checkpoint, SaveRequest request) {
  pending_ =
      std::async(std::launch::async, [this, request, held = std::move(checkpoint)]() mutable {
        const Checkpoint freed_on_return = std::move(held);
        return SaveInFolder(folder_, freed_on_return, request, keep_);
      });
}

absl::Status CheckpointWriter::Poll() {
  const bool done =
      pending_.valid() && pending_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return done ? Wait() : absl::OkStatus();
}

absl::Status CheckpointWriter::Wait() {
  return pending_.valid() ? pending_.get() : absl::OkStatus();
}

}  // namespace belfry::internal
