// Threads that compute a flow's entries ahead of their consumer.
#ifndef BELFRY_DATA_PREFETCHER_H_
#define BELFRY_DATA_PREFETCHER_H_

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "belfry/data/dataflow.h"

namespace belfry::internal {

class Prefetcher {
 public:
  // It starts `workers` threads, and one more whenever its consumer has to wait, up to
  // `max_workers`. There is room for `capacity` entries, or one for each thread if that is more.
  Prefetcher(DataFlow flow, uint64_t seed, int workers, int max_workers, int capacity);
  ~Prefetcher();

  // The same as flow.Get(position, seed), for a position that exists. Asking for any but the one
  // after the last drops what was computed ahead. For one thread at a time.
  absl::StatusOr<FlowEntry> Take(int64_t position);
  // The value that Take() would give next, if it is ready and at that position. It lasts until
  // then.
  const Datapoint* Peek(int64_t position);

 private:
  void Work();

  const DataFlow flow_;
  const uint64_t seed_;
  const int max_workers_;
  const int capacity_;

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_entry_;
  int worker_count_;
  bool is_flowing_ = false;  // Whether an entry has been taken since the start or a jump.
  int64_t next_taken_ = 0;
  int64_t next_started_ = 0;
  int64_t jumps_ = 0;  // Work that began before the last jump is dropped.
  std::map<int64_t, absl::StatusOr<FlowEntry>> ready_;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace belfry::internal

#endif  // BELFRY_DATA_PREFETCHER_H_
