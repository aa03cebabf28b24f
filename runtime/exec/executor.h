// Runs a plan: one thread for each device walks that device's list of segments.
#ifndef BELFRY_RUNTIME_EXEC_EXECUTOR_H_
#define BELFRY_RUNTIME_EXEC_EXECUTOR_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "belfry/runtime/device/device_set.h"
#include "belfry/runtime/exec/launcher.h"
#include "belfry/runtime/plan/plan.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

class Executor {
 public:
  using Clock = Launcher::Clock;

  static absl::StatusOr<std::unique_ptr<Executor>> Create(Plan plan, DeviceSet& devices,
                                                          bool poison_memory);

  const Plan& plan() const { return plan_; }

  // Before an arena is freed. The plan is cold again.
  void ForgetAddresses();

  // The first run at some addresses lets libraries load and connect. The second is captured.
  bool wants_capture() const { return warmth_ == Warmth::kWarm; }
  // Runs nothing. After a failure the executor is of no more use.
  absl::Status Capture();

  // `results` have the types of the plan's fetches. A failure on one device stops the others, and
  // comes back with its node's name; a plan with collectives cannot run again after that.
  absl::Status Run(const RunRequest& request, std::span<Tensor> results, int64_t run_count,
                   LaunchMode mode);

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
    std::vector<const Step*> feed_copies;
    // In this run.
    std::vector<FeedStaging::Delivery> feeds;
    std::vector<Tensor> next_feeds;
  };

  Executor(Plan plan, DeviceSet& devices, bool poison_memory);

  absl::Status CutIntoLanes();
  absl::Status BindLastingValues();
  absl::Status BindArenas();
  absl::Status PrepareFeeds(const RunRequest& request);
  absl::Status OnEachLane(void (Executor::*work)(int));
  void CaptureLane(int device);
  void Drive(int device);
  absl::Status Execute(int device, Instruction& instruction);
  void Fail(absl::Status status, void (Collective::*abort)() = &Collective::Abort);

  Plan plan_;
  DeviceSet& devices_;
  bool poison_memory_;
  std::deque<Lane> lanes_;
  Addresses addresses_;
  std::vector<int> per_run_values_;
  std::vector<Buffer> constants_;
  int64_t run_count_ = 0;
  LaunchMode mode_ = LaunchMode::kPlain;
  enum class Warmth { kUnbound, kCold, kWarm, kCaptured } warmth_ = Warmth::kUnbound;
  std::atomic<bool> failed_ = false;
  std::mutex failure_mutex_;
  absl::Status failure_;
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_EXEC_EXECUTOR_H_
