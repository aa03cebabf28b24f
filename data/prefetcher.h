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
  Prefetcher(DataFlow flow, uint64_t seed, int workers, int capacity);
  ~Prefetcher();

  // The same as flow.Get(position, seed), for a position that exists. Asking for any but the one
  // after the last drops what was computed ahead. For one thread at a time.
  absl::StatusOr<FlowEntry> Take(int64_t position);

 private:
  void Work();

  const DataFlow flow_;
  const uint64_t seed_;
  const int worker_count_;
  const int capacity_;

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_entry_;
  int64_t next_taken_ = 0;
  int64_t next_started_ = 0;
  int64_t jumps_ = 0;  // Work that began before the last jump is dropped.
  std::map<int64_t, absl::StatusOr<FlowEntry>> ready_;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace belfry::internal

#endif  // BELFRY_DATA_PREFETCHER_H_
