#include "belfry/runtime/executor.h"

#include "belfry/base/status.h"

namespace belfry::internal {

using Home = Value::Home;

Executor::Executor(Plan plan, DeviceSet& devices, bool poison_memory)
    : plan_(std::move(plan)),
      devices_(devices),
      poison_memory_(poison_memory),
      lanes_(plan_.arena_bytes.size()),
      addresses_{std::vector<void*>(plan_.values.size()), std::vector<std::byte*>(lanes_.size())} {}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(Plan plan, DeviceSet& devices,
                                                           bool poison_memory) {
  std::unique_ptr<Executor> executor(new Executor(std::move(plan), devices, poison_memory));
  BELFRY_RETURN_IF_ERROR(executor->CutIntoLanes());
  BELFRY_RETURN_IF_ERROR(executor->BindLastingValues());
  return executor;
}

absl::Status Executor::CutIntoLanes() {
  const std::vector<std::vector<Segment>> segments = CutIntoSegments(plan_, devices_);
  std::vector<std::vector<Wait>> wait_for(segments.size());
  for (int device = 0; device < std::ssize(segments); ++device) {
    Lane& lane = lanes_[device];
    for (const Segment& segment : segments[device]) {
      const bool is_last = &segment == &segments[device].back();
      BELFRY_ASSIGN_OR_RETURN(Launcher launcher,
                              Launcher::Create(plan_, devices_, segment, is_last));
      Instruction& instruction = lane.instructions.emplace_back(std::move(launcher));
      if (segment.is_awaited) {
        instruction.signals = true;
        ++lane.signals;
        absl::StatusOr<std::unique_ptr<Event>> event = devices_.device(device).CreateEvent();
        BELFRY_RETURN_IF_ERROR(WithContext(event.status(), "on ", devices_.name(device)));
        instruction.event = *std::move(event);
      }
      wait_for[device].push_back({device, lane.signals, instruction.event.get()});
    }
  }
  for (size_t device = 0; device < segments.size(); ++device) {
    for (size_t index = 0; index < segments[device].size(); ++index) {
      for (const auto& [source, segment] : segments[device][index].awaited) {
        lanes_[device].instructions[index].waits.push_back(wait_for[source][segment]);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Executor::BindLastingValues() {
  for (int id = 0; id < std::ssize(plan_.values); ++id) {
    Value& value = plan_.values[id];
    if (value.home == Home::kVariable)
      addresses_.values[id] = devices_.variable(static_cast<int>(value.place));
    if (value.home == Home::kRunCount) addresses_.values[id] = &run_count_;
    if (value.home == Home::kFeed || value.home == Home::kResult) per_run_values_.push_back(id);
    if (value.home != Home::kConstant) continue;
    addresses_.values[id] = value.constant.bytes().data();
    if (value.device != kHost) {
      BELFRY_ASSIGN_OR_RETURN(constants_.emplace_back(),
                              devices_.Upload(value.device, value.constant));
      addresses_.values[id] = constants_.back().get();
    }
  }
  return absl::OkStatus();
}

// A larger plan may have moved an arena since the last run.
absl::Status Executor::BindArenas() {
  bool moved = false;
  for (int device = 0; device < std::ssize(lanes_); ++device) {
    BELFRY_RETURN_IF_ERROR(devices_.ReserveArena(device, plan_.arena_bytes[device]));
  }
  for (int device = 0; device < std::ssize(lanes_); ++device) {
    moved |=
        std::exchange(addresses_.arenas[device], devices_.arena(device)) != devices_.arena(device);
  }
  if (!moved) return absl::OkStatus();
  warmth_ = Warmth::kCold;
  for (Lane& lane : lanes_) {
    for (Instruction& instruction : lane.instructions) instruction.launcher.ForgetCapture();
  }
  for (size_t id = 0; id < plan_.values.size(); ++id) {
    const Value& value = plan_.values[id];
    if (value.home == Home::kArena)
      addresses_.values[id] = addresses_.arenas[value.device] + value.place;
  }
  return absl::OkStatus();
}

absl::Status Executor::Run(std::span<const Feed> feeds, std::span<Tensor> results,
                           int64_t run_count, bool timed) {
  BELFRY_RETURN_IF_ERROR(BindArenas());
  run_count_ = run_count;
  timed_ = timed;
  for (const int id : per_run_values_) {
    const Value& value = plan_.values[id];
    const Tensor& tensor =
        value.home == Home::kFeed ? feeds[value.place].value : results[value.place];
    addresses_.values[id] = const_cast<std::byte*>(tensor.bytes().data());
  }
  for (int device = 0; device < std::ssize(lanes_); ++device) {
    lanes_[device].start = lanes_[device].progress.count();
    if (!poison_memory_) continue;
    Stream& stream = devices_.device(device).stream();
    absl::Status status = stream.Fill(addresses_.arenas[device], 0xFF, plan_.arena_bytes[device]);
    status.Update(stream.Synchronize());
    BELFRY_RETURN_IF_ERROR(WithContext(status, "on ", devices_.name(device)));
  }
  const auto on_each_lane = [this](void (Executor::*work)(int)) {
    devices_.drivers().OnEachThread([&](int device) {
      if (device < std::ssize(lanes_)) (this->*work)(device);
    });
  };
  const SeatGuard seated(devices_.drivers().seat(0));
  // Apart from running, so that no device waits in a collective for one that is still capturing.
  if (warmth_ == Warmth::kWarm) on_each_lane(&Executor::Capture);
  if (!failed_) on_each_lane(&Executor::Drive);
  if (failed_.exchange(false)) return std::exchange(failure_, {});
  warmth_ = warmth_ == Warmth::kCold ? Warmth::kWarm : Warmth::kCaptured;
  return absl::OkStatus();
}

void Executor::AppendTimes(Clock::time_point start, Profile& profile) const {
  for (const Lane& lane : lanes_) {
    for (const Instruction& instruction : lane.instructions) {
      instruction.launcher.AppendTimes(start, instruction.ready, profile);
    }
  }
}

void Executor::Capture(int device) {
  for (Instruction& instruction : lanes_[device].instructions) {
    if (absl::Status status = instruction.launcher.Capture(addresses_); !status.ok()) {
      return Fail(std::move(status));
    }
  }
}

void Executor::Drive(int device) {
  Lane& lane = lanes_[device];
  for (Instruction& instruction : lane.instructions) {
    if (absl::Status status = Execute(device, instruction); !status.ok()) Fail(std::move(status));
    if (!failed_.load(std::memory_order_relaxed)) continue;
    // Wakes whoever waits for this lane; they then see the failure.
    lane.progress.Advance(lane.start + lane.signals - lane.progress.count());
    for (const StreamUse use :
         {StreamUse::kInput, StreamUse::kCommunication, StreamUse::kCompute}) {
      const absl::Status drained = devices_.device(device).stream(use).Synchronize();
      if (!drained.ok()) Fail(instruction.launcher.BlameAll(drained));
    }
    return;
  }
}

absl::Status Executor::Execute(int device, Instruction& instruction) {
  Stream& stream = devices_.device(device).stream();
  const auto here = [&](const absl::Status& status) {
    return WithContext(status, "between the steps on ", devices_.name(device));
  };
  if (timed_) instruction.ready = Clock::now();
  for (const Wait& wait : instruction.waits) {
    Lane& other = lanes_[wait.device];
    other.progress.WaitFor(other.start + wait.signal, devices_.drivers().seat(device).alone);
    if (failed_) return absl::OkStatus();
    if (wait.event != nullptr) BELFRY_RETURN_IF_ERROR(here(stream.Wait(*wait.event)));
  }
  BELFRY_RETURN_IF_ERROR(instruction.launcher.Run(addresses_, timed_));
  if (instruction.event) BELFRY_RETURN_IF_ERROR(here(stream.Record(*instruction.event)));
  if (instruction.signals) lanes_[device].progress.Advance();
  return absl::OkStatus();
}

void Executor::Fail(absl::Status status) {
  const std::lock_guard lock(failure_mutex_);
  if (failed_.exchange(true)) {
    // What one device refused may be the rubbish that another left when it broke.
    const bool was_refusal = absl::IsOutOfRange(failure_) || absl::IsInvalidArgument(failure_);
    if (was_refusal && absl::IsInternal(status)) failure_ = std::move(status);
    return;
  }
  failure_ = std::move(status);
  for (const auto& collective : plan_.collectives) collective->Abort();
}

}  // namespace belfry::internal
