// Runs a plan: one thread for each device walks that device's list of segments.
#ifndef BELFRY_RUNTIME_EXECUTOR_H_
#define BELFRY_RUNTIME_EXECUTOR_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "belfry/runtime/device_set.h"
#include "belfry/runtime/launcher.h"
#include "belfry/runtime/plan.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

class Executor {
 public:
  using Clock = Launcher::Clock;

  static absl::StatusOr<std::unique_ptr<Executor>> Create(Plan plan, DeviceSet& devices,
                                                          bool poison_memory);

  const Plan& plan() const { return plan_; }

  // `results` have the types of the plan's fetches. A failure on one device stops the others, and
  // comes back with its node's name; a plan with collectives cannot run again after that.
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
    Launcher launcher;
    std::vector<Wait> waits;
    bool signals = false;  // Whether another device waits for it.
    std::unique_ptr<Event> event;
    Clock::time_point ready;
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
  void Capture(int device);
  void Drive(int device);
  absl::Status Execute(int device, Instruction& instruction);
  void Fail(absl::Status status);

  Plan plan_;
  DeviceSet& devices_;
  bool poison_memory_;
  std::deque<Lane> lanes_;
  Addresses addresses_;
  std::vector<int> per_run_values_;
  std::vector<Buffer> constants_;
  int64_t run_count_ = 0;
  bool timed_ = false;
  // The first run at some addresses lets libraries load and connect. The second is captured.
  enum class Warmth { kCold, kWarm, kCaptured } warmth_ = Warmth::kCold;
  std::atomic<bool> failed_ = false;
  std::mutex failure_mutex_;
  absl::Status failure_;
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_EXECUTOR_H_
