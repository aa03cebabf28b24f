// Runs a plan: one thread for each device walks that device's list of steps.
#ifndef BELFRY_RUNTIME_EXECUTOR_H_
#define BELFRY_RUNTIME_EXECUTOR_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "belfry/runtime/device_set.h"
#include "belfry/runtime/plan.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

class Executor {
 public:
  using Clock = std::chrono::steady_clock;

  static absl::StatusOr<std::unique_ptr<Executor>> Create(Plan plan, DeviceSet& devices,
                                                          bool poison_memory);

  const Plan& plan() const { return plan_; }

  // `results` have the types of the plan's fetches. A failure on one device stops the others, and
  // comes back with its node's name.
  absl::Status Run(std::span<const Feed> feeds, std::span<Tensor> results, int64_t run_count,
                   bool timed);

  // Of the latest run, which was timed.
  void AppendTimes(Clock::time_point start, Profile& profile) const;

 private:
  struct Wait {
    int device;
    Progress::Count signal;  // How many of its signals.
    Event* event;            // Null if its work is done by then.
  };
  struct Instruction {
    const Step* step;
    std::vector<Wait> waits;
    bool signals = false;  // Whether another device waits for it.
    std::unique_ptr<Event> event;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    Clock::time_point ready, begin, end;
  };
  struct Lane {
    std::vector<Instruction> instructions;
    Progress::Count signals = 0;
    Progress progress;
    Progress::Count start = 0;  // Of `progress`, in this run.
  };

  Executor(Plan plan, DeviceSet& devices, bool poison_memory);

  absl::Status CutIntoLanes();
  absl::Status BindLastingValues();
  absl::Status BindArenas();
  void Drive(int device);
  absl::Status Execute(int device, Instruction& instruction);
  void Fail(absl::Status status);

  Plan plan_;
  DeviceSet& devices_;
  bool poison_memory_;
  std::deque<Lane> lanes_;
  std::vector<void*> addresses_;  // By value.
  std::vector<int> per_run_values_;
  std::vector<std::byte*> bound_arenas_;
  std::vector<Buffer> constants_;
  int64_t run_count_ = 0;
  bool timed_ = false;
  std::atomic<bool> failed_ = false;
  absl::Status failure_;
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_EXECUTOR_H_
