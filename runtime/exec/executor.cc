#include "belfry/runtime/exec/executor.h"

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
  for (const Step& step : plan_.steps) {
    if (step.stream == StreamUse::kInput) lanes_[step.device].feed_copies.push_back(&step);
  }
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

void Executor::ForgetAddresses() {
  warmth_ = Warmth::kUnbound;
  for (Lane& lane : lanes_) {
    for (Instruction& instruction : lane.instructions) instruction.launcher.ForgetCapture();
  }
}

absl::Status Executor::BindArenas() {
  for (int device = 0; device < std::ssize(lanes_); ++device) {
    BELFRY_RETURN_IF_ERROR(devices_.ReserveArena(device, plan_.arena_bytes[device]));
    addresses_.arenas[device] = devices_.arena(device);
  }
  for (size_t id = 0; id < plan_.values.size(); ++id) {
    const Value& value = plan_.values[id];
    if (value.home == Home::kArena)
      addresses_.values[id] = addresses_.arenas[value.device] + value.place;
  }
  warmth_ = Warmth::kCold;
  return absl::OkStatus();
}

// Allocating may wait for a device, which may wait in a collective, so it comes before any launch.
absl::Status Executor::PrepareFeeds(const RunRequest& request) {
  for (int device = 0; device < std::ssize(lanes_); ++device) {
    if (devices_.OnHost(device)) continue;
    Lane& lane = lanes_[device];
    lane.feeds.clear();
    for (const Step* copy : lane.feed_copies) {
      lane.feeds.push_back({&request.feeds[plan_.values[copy->inputs[0].value].place].value,
                            addresses_.values[copy->outputs[0]]});
    }
    lane.next_feeds.clear();
    for (const Feed& feed : request.next_feeds) {
      if (feed.node.device() == devices_.name(device)) lane.next_feeds.push_back(feed.value);
    }
    BELFRY_RETURN_IF_ERROR(
        WithContext(devices_.feed_staging(device).Reserve(lane.feeds, lane.next_feeds),
                    "making room for the feeds on ", devices_.name(device)));
  }
  return absl::OkStatus();
}

absl::Status Executor::OnEachLane(void (Executor::*work)(int)) {
  const CoreBindingGuard bound(devices_.drivers().binding(0));
  devices_.drivers().OnEachThread([&](int device) {
    if (device < std::ssize(lanes_)) (this->*work)(device);
  });
  return failed_.exchange(false) ? std::exchange(failure_, {}) : absl::OkStatus();
}

absl::Status Executor::Capture() {
  warmth_ = Warmth::kCaptured;
  return OnEachLane(&Executor::CaptureLane);
}

absl::Status Executor::Run(const RunRequest& request, std::span<Tensor> results, int64_t run_count,
                           LaunchMode mode) {
  if (warmth_ == Warmth::kUnbound) BELFRY_RETURN_IF_ERROR(BindArenas());
  run_count_ = run_count;
  mode_ = mode;
  for (const int id : per_run_values_) {
    const Value& value = plan_.values[id];
    const Tensor& tensor =
        value.home == Home::kFeed ? request.feeds[value.place].value : results[value.place];
    addresses_.values[id] = const_cast<std::byte*>(tensor.bytes().data());
  }
  BELFRY_RETURN_IF_ERROR(PrepareFeeds(request));
  for (int device = 0; device < std::ssize(lanes_); ++device) {
    lanes_[device].start = lanes_[device].progress.count();
    if (!poison_memory_) continue;
    Stream& stream = devices_.device(device).stream();
    absl::Status status = stream.Fill(addresses_.arenas[device], 0xFF, plan_.arena_bytes[device]);
    status.Update(stream.Synchronize());
    BELFRY_RETURN_IF_ERROR(WithContext(status, "on ", devices_.name(device)));
  }
  BELFRY_RETURN_IF_ERROR(OnEachLane(&Executor::Drive));
  if (warmth_ == Warmth::kCold) warmth_ = Warmth::kWarm;
  return absl::OkStatus();
}

void Executor::AppendTimes(Clock::time_point start, Profile& profile) const {
  for (const Lane& lane : lanes_) {
    for (const Instruction& instruction : lane.instructions) {
      instruction.launcher.AppendTimes(start, instruction.ready, profile);
    }
  }
}

void Executor::CaptureLane(int device) {
  for (Instruction& instruction : lanes_[device].instructions) {
    if (absl::Status status = instruction.launcher.Capture(addresses_); !status.ok()) {
      return Fail(std::move(status), &Collective::AbortCapture);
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
  Lane& lane = lanes_[device];
  if (!lane.feeds.empty()) {
    BELFRY_RETURN_IF_ERROR(here(devices_.feed_staging(device).Deliver(lane.feeds)));
    lane.feeds.clear();
  }
  if (mode_ == LaunchMode::kTimed) instruction.ready = Clock::now();
  for (const Wait& wait : instruction.waits) {
    Lane& other = lanes_[wait.device];
    other.progress.WaitFor(other.start + wait.signal, devices_.drivers().binding(device).alone);
    if (failed_) return absl::OkStatus();
    if (wait.event != nullptr) BELFRY_RETURN_IF_ERROR(here(stream.Wait(*wait.event)));
  }
  BELFRY_RETURN_IF_ERROR(instruction.launcher.Launch(addresses_, mode_));
  if (instruction.launcher.must_finish()) {
    // The thread would only wait.
    BELFRY_RETURN_IF_ERROR(here(devices_.feed_staging(device).SendAhead(lane.next_feeds)));
    lane.next_feeds.clear();
    BELFRY_RETURN_IF_ERROR(instruction.launcher.Finish(addresses_));
  }
  if (instruction.event) BELFRY_RETURN_IF_ERROR(here(stream.Record(*instruction.event)));
  if (instruction.signals) lane.progress.Advance();
  return absl::OkStatus();
}

void Executor::Fail(absl::Status status, void (Collective::*abort)()) {
  const std::lock_guard lock(failure_mutex_);
  if (failed_.exchange(true)) {
    // What one device refused may be the rubbish that another left when it broke.
    const bool was_refusal = absl::IsOutOfRange(failure_) || absl::IsInvalidArgument(failure_);
    if (was_refusal && absl::IsInternal(status)) failure_ = std::move(status);
    return;
  }
  failure_ = std::move(status);
  for (const auto& collective : plan_.collectives) (*collective.*abort)();
}

}  // namespace belfry::internal
