// The streams of all simulated cards. Work runs on whichever thread asks whether some is done.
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
  int64_t FreeBytes(int gpu);
  // Without a card, for pinned memory.
  absl::StatusOr<Buffer> Allocate(int owner, std::optional<int> gpu, int64_t bytes);
  std::unique_ptr<gpu::DriverStream> NewStream(int owner);
  std::unique_ptr<gpu::DriverEvent> NewEvent();
  absl::Status Launch(gpu::DriverStream& stream, Work work);
  bool IsCapturing(gpu::DriverStream& stream);

 private:
  class Graph;
  class EventHandle;
  class StreamHandle;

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
  struct SimulatedStream {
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
  // What an event stands for, from one Record() on.
  struct Mark {
    SimulatedStream* stream;
    std::shared_ptr<Capture> capture;
    VectorClock captured;
    VectorClock clock;
  };

  absl::Status EnterLocked(std::string_view call) const;
  absl::Status Submit(SimulatedStream& stream, Submission submission);
  absl::Status Enqueue(SimulatedStream& stream, const Work& work, const VectorClock& after = {});
  absl::Status Record(SimulatedStream& stream, std::shared_ptr<Mark>& mark);
  absl::Status Wait(SimulatedStream& stream, const std::shared_ptr<Mark>& mark);
  absl::StatusOr<bool> Poll(SimulatedStream& stream, const VectorClock& point);
  absl::StatusOr<std::unique_ptr<Recording>> RunCapture(SimulatedStream& origin,
                                                        absl::FunctionRef<absl::Status()> issue);
  bool RunAnyTask();

  const Options options_;
  std::mutex mutex_;
  RandomStream random_;
  Memory memory_;
  std::map<int, int64_t> used_bytes_;  // By card.
  std::deque<SimulatedStream> streams_;
  VectorClock host_;
  std::vector<absl::Status> errors_;  // By owner, until they are asked for.
};

}  // namespace belfry::internal::simulated

#endif  // BELFRY_BACKENDS_SIMULATED_MACHINE_H_
