#include "belfry/serving/session_pool.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "belfry/backends/backends.h"
#include "belfry/runtime/device/threads.h"

namespace belfry::internal {

SessionPool::SessionPool(Graph graph, const DeviceName& device, const SessionOptions& options)
    : graph_(std::move(graph)),
      options_(options),
      most_calls_(device.kind == "cpu"
                      ? std::max(CountUsableCores() / std::max(options.threads_per_device, 1), 1)
                      : 1) {
  lanes_.push_back({NewSession(graph_, options_), options_.threads_per_device});
}

SessionPool::Lane& SessionPool::Take() {
  std::unique_lock lock(mutex_);
  freed_.wait(lock, [&] { return calls_ < most_calls_; });
  SessionOptions options = options_;
  if (calls_ > 0 && options.threads_per_device == 0) options.threads_per_device = 1;
  auto lane = std::ranges::find_if(lanes_, [&](const Lane& each) {
    return !each.is_busy && each.threads == options.threads_per_device;
  });
  if (lane == lanes_.end())
    lane = lanes_.insert(lane, {NewSession(graph_, options), options.threads_per_device});
  lane->is_busy = true;
  ++calls_;
  return *lane;
}

absl::StatusOr<std::vector<Tensor>> SessionPool::Run(const RunRequest& request) {
  Lane& lane = Take();
  const absl::Cleanup give_back = [&] {
    const std::lock_guard lock(mutex_);
    lane.is_busy = false;
    --calls_;
    freed_.notify_one();
  };
  return lane.session.Run(request);
}

}  // namespace belfry::internal
