#include "belfry/trainers/loop/checkpoint_writer.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_replace.h"
#include "belfry/base/status.h"
#include "belfry/trainers/loop/run_folder_internal.h"

namespace belfry::internal {

absl::Status CheckpointWriter::Save(const Checkpoint& checkpoint, SaveRequest request) {
  const std::filesystem::path pinned = folder_.pinned_path();
  absl::Status status = SaveIn(pinned, checkpoint, request);
  if (status.ok()) return status;
  if (folder_.is_deleted()) return absl::NotFoundError("the run's folder has been deleted");
  return {status.code(), absl::StrReplaceAll(status.message(), {{(pinned / "").string(),
                                                                 (folder_.path() / "").string()}})};
}

absl::Status CheckpointWriter::SaveIn(const std::filesystem::path& folder,
                                      const Checkpoint& checkpoint, SaveRequest request) {
  // First, because a run that resumes from the numbered one takes this one for written.
  if (request.best) BELFRY_RETURN_IF_ERROR(WriteCheckpoint(folder / kBestName, checkpoint));
  if (!request.numbered) return absl::OkStatus();
  BELFRY_RETURN_IF_ERROR(WriteCheckpoint(CheckpointPath(folder, checkpoint.step), checkpoint));
  saved_step_ = checkpoint.step;
  return keep_ > 0 && request.prunes ? Prune(folder, checkpoint.step) : absl::OkStatus();
}

absl::Status CheckpointWriter::Prune(const std::filesystem::path& folder, int64_t newest) {
  if (kept_steps_.empty()) {
    BELFRY_ASSIGN_OR_RETURN(const std::vector<int64_t> steps, CheckpointSteps(folder));
    // Any later ones are damaged, or the run would have resumed from them. They do not count.
    kept_steps_.insert(steps.begin(), std::ranges::upper_bound(steps, newest));
  }
  kept_steps_.insert(newest);
  for (; std::ssize(kept_steps_) > keep_; kept_steps_.erase(kept_steps_.begin())) {
    const std::filesystem::path old = CheckpointPath(folder, *kept_steps_.begin());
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
        return Save(freed_on_return, request);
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
