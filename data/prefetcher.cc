#include "belfry/data/prefetcher.h"

#include <system_error>

#include "absl/strings/str_cat.h"

namespace belfry::internal {

Prefetcher::Prefetcher(DataFlow flow, uint64_t seed, int workers, int capacity)
    : flow_(std::move(flow)), seed_(seed), worker_count_(workers), capacity_(capacity) {}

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
    has_room_.notify_all();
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

void Prefetcher::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_room_.wait(lock, [this] {
      return stopping_ || (next_started_ < flow_.size() && next_started_ - next_taken_ < capacity_);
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
