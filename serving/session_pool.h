// Sessions of one frozen graph, so that calls from several threads need not take turns.
#ifndef BELFRY_SERVING_SESSION_POOL_H_
#define BELFRY_SERVING_SESSION_POOL_H_

#include <condition_variable>
#include <list>
#include <mutex>

#include "belfry/runtime/session.h"

namespace belfry::internal {

// Unless the options give a number of threads, a call that is alone gets all cores, and one that
// meets others gets one. No more run at once than the cores can serve, and on a GPU only one.
class SessionPool {
 public:
  SessionPool(Graph graph, const DeviceName& device, const SessionOptions& options);

  absl::Status Initialize() { return lanes_.front().session.Initialize(); }
  absl::StatusOr<std::vector<Tensor>> Run(const RunRequest& request);

 private:
  struct Lane {
    Session session;
    int threads;
    bool is_busy = false;
  };

  Lane& Take();

  Graph graph_;
  SessionOptions options_;
  int most_calls_;
  std::mutex mutex_;
  std::condition_variable freed_;
  std::list<Lane> lanes_;
  int calls_ = 0;
};

}  // namespace belfry::internal

#endif  // BELFRY_SERVING_SESSION_POOL_H_
