#include "belfry/data/prefetcher.h"

#include <algorithm>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace belfry::internal {

Prefetcher::Prefetcher(DataFlow flow, uint64_t seed, int workers, int max_workers, int capacity)
    : flow_(std::move(flow)),
      seed_(seed),
      max_workers_(max_workers),
      capacity_(capacity),
      worker_count_(workers) {}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_room_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

absl::StatusOr<FlowEntry> Prefetcher::Take(int64_t position) {
  std::unique_lock lock(mutex_);
  if (position != next_taken_) {
    ready_.clear();
    ++jumps_;
    next_taken_ = next_started_ = position;
    is_flowing_ = false;
    has_room_.notify_all();
  }
  if (std::exchange(is_flowing_, true) && !ready_.contains(position)) {
    worker_count_ = std::min(worker_count_ + 1, max_workers_);
  }
  try {
    while (std::ssize(workers_) < worker_count_) workers_.emplace_back(&Prefetcher::Work, this);
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot start a data thread: ", error.what()));
  }
  has_entry_.wait(lock, [&] { return ready_.contains(position); });
  auto node = ready_.extract(position);
  ++next_taken_;
  lock.unlock();
  has_room_.notify_one();
  return std::move(node.mapped());
}

const Datapoint* Prefetcher::Peek(int64_t position) {
  const std::lock_guard lock(mutex_);
  const auto found = ready_.find(position);
  if (found == ready_.end() || !found->second.ok() || !found->second->value) return nullptr;
  return &*found->second->value;
}

void Prefetcher::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_room_.wait(lock, [this] {
      return stopping_ || (next_started_ < flow_.size() &&
                           next_started_ - next_taken_ < std::max(capacity_, worker_count_));
    });
    if (stopping_) return;
    const int64_t position = next_started_++;
    const int64_t jumps = jumps_;
    lock.unlock();
    absl::StatusOr<FlowEntry> entry = flow_.Get(position, seed_);
    lock.lock();
    if (jumps != jumps_) continue;
    ready_.emplace(position, std::move(entry));
    has_entry_.notify_one();
  }
}

}  // namespace belfry::internal
