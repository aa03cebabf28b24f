// The queues of all simulated cards. Work runs on whichever thread asks whether some is done.
#ifndef BELFRY_BACKENDS_SIMULATED_MACHINE_H_
#define BELFRY_BACKENDS_SIMULATED_MACHINE_H_

#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "belfry/backends/simulated/memory.h"
#include "belfry/backends/simulated/simulated_driver.h"
#include "belfry/base/random.h"

namespace belfry::internal::simulated {

// Both functions are called under the machine's lock.
struct Work {
  std::string_view call;
  std::vector<gpu::Operand> operands;
  std::function<absl::Status(void* const* operands)> run;  // May be empty, as may the next.
  std::function<bool()> may_start;
  double seconds = 0;
};

// Thread-safe. An owner stands for a logical device.
class Machine {
 public:
  explicit Machine(Options options) : options_(std::move(options)), random_(options_.seed) {}

  const Options& options() const { return options_; }

  // Lets the call fail, if the options say so.
  absl::Status Enter(std::string_view call);
  int NewOwner();
  // Without a card, for pinned memory.
  absl::StatusOr<Buffer> Allocate(int owner, std::optional<int> card, int64_t bytes);
  std::unique_ptr<gpu::Queue> NewQueue(int owner);
  std::unique_ptr<gpu::Marker> NewMarker();
  absl::Status Launch(gpu::Queue& queue, Work work);
  bool IsCapturing(gpu::Queue& queue);

 private:
  class Graph;
  class MarkerHandle;
  class QueueHandle;

  // Queues something, at once or at each replay.
  using Submission = std::function<absl::Status()>;
  struct Capture {
    std::thread::id thread;
    std::vector<Submission> submissions;
  };
  struct Task {
    std::function<absl::Status()> run;
    std::function<bool()> may_start;
  };
  struct Queue {
    int id;
    int owner;
    bool is_held = true;
    std::deque<Task> tasks;
    int64_t finished = 0;
    double seconds = 0;  // Of all its work so far.
    VectorClock clock;
    std::shared_ptr<Capture> capture;
    VectorClock captured;  // Like `clock`, among the submissions of captures.
  };
  // What a marker stands for, from one Record() on.
  struct Mark {
    Queue* queue;
    std::shared_ptr<Capture> capture;
    VectorClock captured;
    VectorClock clock;
  };

  absl::Status EnterLocked(std::string_view call) const;
  absl::Status Submit(Queue& queue, Submission submission);
  absl::Status Enqueue(Queue& queue, const Work& work, const VectorClock& after = {});
  absl::Status Record(Queue& queue, std::shared_ptr<Mark>& mark);
  absl::Status Wait(Queue& queue, const std::shared_ptr<Mark>& mark);
  absl::StatusOr<bool> Poll(Queue& queue, const VectorClock& point);
  absl::StatusOr<std::unique_ptr<Recording>> RunCapture(Queue& origin,
                                                        absl::FunctionRef<absl::Status()> issue);
  bool RunAnyTask();

  const Options options_;
  std::mutex mutex_;
  RandomStream random_;
  Memory memory_;
  std::map<int, int64_t> used_bytes_;  // By card.
  std::deque<Queue> queues_;
  VectorClock host_;
  std::vector<absl::Status> errors_;  // By owner, until they are asked for.
};

}  // namespace belfry::internal::simulated

#endif  // BELFRY_BACKENDS_SIMULATED_MACHINE_H_
