// Hands one segment to its device. For a device that queues its work, it also orders the streams,
// takes host data through staging memory, and replays the segment once that is captured.
#ifndef BELFRY_RUNTIME_EXEC_LAUNCHER_H_
#define BELFRY_RUNTIME_EXEC_LAUNCHER_H_

#include <chrono>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "belfry/runtime/exec/segments.h"
#include "belfry/runtime/profile.h"

namespace belfry::internal {

// Where a run's values and scratch memory are.
struct Addresses {
  std::vector<void*> values;
  std::vector<std::byte*> arenas;
};

enum class LaunchMode {
  kReplay,  // What has been captured; the rest plainly.
  kPlain,
  kTimed,  // Plainly, and each step ends before the next begins.
};

// Its errors name the node and the device.
class Launcher {
 public:
  using Clock = std::chrono::steady_clock;

  // With `is_last`, the segment must finish.
  static absl::StatusOr<Launcher> Create(const Plan& plan, const DeviceSet& devices,
                                         const Segment& segment, bool is_last);

  // From now on Launch() may replay, if the device can. Only feeds and results may move.
  absl::Status Capture(const Addresses& addresses);
  void ForgetCapture() { recording_.reset(); }

  // Later work on the device's compute stream follows all of the segment.
  absl::Status Launch(const Addresses& addresses, LaunchMode mode);
  // Whether Finish() must follow, which waits for the device, reports data that it refused, and
  // delivers the values that are bound for the host.
  bool must_finish() const { return must_finish_; }
  absl::Status Finish(const Addresses& addresses);

  // Names the place of an error from queued work, which does not tell which part of it failed.
  absl::Status BlameAll(const absl::Status& status) const;

  // Of the latest run, which was timed, and for which the device was ready at `ready`.
  void AppendTimes(Clock::time_point start, Clock::time_point ready, Profile& profile) const;

 private:
  struct Instruction {
    const Step* step;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    std::vector<Event*> waits;     // For the segment's other streams.
    std::unique_ptr<Event> event;  // If one of them waits for it.
    // Of a copy between the host and a device that queues its work.
    bool from_host = false;
    bool to_host = false;
    int64_t staging_offset = 0;
    Clock::time_point begin, end;
  };

  Launcher(const DeviceSet& devices, int device) : devices_(devices), device_(device) {}

  Device& device() const { return devices_.device(device_); }
  absl::Status OrderStreams();
  absl::Status PlanStaging(const Plan& plan);
  absl::Status IssueAll(const Addresses& addresses, bool timed);
  absl::Status Issue(Instruction& instruction, const Addresses& addresses);
  absl::Status Blame(const absl::Status& status, const Step& step) const;

  const DeviceSet& devices_;
  int device_;
  std::vector<Instruction> instructions_;
  std::vector<size_t> copies_from_host_;  // Among the instructions.
  bool must_finish_ = false;
  std::unique_ptr<Event> start_;  // Of the compute stream, for the others.
  std::map<StreamUse, std::unique_ptr<Event>> side_ends_;
  Buffer staging_;
  std::unique_ptr<Recording> recording_;
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_EXEC_LAUNCHER_H_
