#include "belfry/runtime/exec/launcher.h"

#include <algorithm>
#include <exception>

#include "belfry/base/status.h"
#include "belfry/runtime/device/feed_staging.h"
#include "belfry/runtime/plan/step_summary.h"

namespace belfry::internal {
namespace {

std::string NameOf(const Step& step) { return step.node ? step.node->Describe() : "a copy"; }

void CopyBytes(const Step& copy, const void* from, void* to) {
  std::copy_n(static_cast<const std::byte*>(from), copy.inputs[0].type.bytes(),
              static_cast<std::byte*>(to));
}

}  // namespace

absl::StatusOr<Launcher> Launcher::Create(const Plan& plan, const DeviceSet& devices,
                                          const Segment& segment, bool is_last) {
  Launcher launcher(devices, plan.steps[segment.steps[0]].device);
  for (const int index : segment.steps) {
    const Step& step = plan.steps[index];
    launcher.instructions_.push_back({&step, std::vector<const void*>(step.inputs.size()),
                                      std::vector<void*>(step.outputs.size())});
  }
  if (devices.OnHost(launcher.device_)) return launcher;
  launcher.must_finish_ = is_last || segment.may_refuse;
  BELFRY_RETURN_IF_ERROR(launcher.BlameAll(launcher.OrderStreams()));
  BELFRY_RETURN_IF_ERROR(launcher.BlameAll(launcher.PlanStaging(plan)));
  return launcher;
}

absl::Status Launcher::OrderStreams() {
  const auto ensure = [this](std::unique_ptr<Event>& event) -> absl::Status {
    if (event) return absl::OkStatus();
    BELFRY_ASSIGN_OR_RETURN(event, device().CreateEvent());
    return absl::OkStatus();
  };
  std::map<int, int> producers;  // By value, among the segment's instructions.
  std::map<std::pair<StreamUse, StreamUse>, int> waited_up_to;
  for (int index = 0; index < std::ssize(instructions_); ++index) {
    const Step& step = *instructions_[index].step;
    std::map<StreamUse, int> awaited;
    ForEachDependency(step, [&](int value) {
      const auto producer = producers.find(value);
      if (producer == producers.end()) return;
      const StreamUse source = instructions_[producer->second].step->stream;
      int& known = waited_up_to.try_emplace({step.stream, source}, kNone).first->second;
      if (source != step.stream && producer->second > known) {
        awaited[source] = known = producer->second;
      }
    });
    for (const auto& [source, producer] : awaited) {
      BELFRY_RETURN_IF_ERROR(ensure(instructions_[producer].event));
      instructions_[index].waits.push_back(instructions_[producer].event.get());
    }
    for (const int output : step.outputs) producers[output] = index;
    if (step.stream == StreamUse::kCompute) continue;
    BELFRY_RETURN_IF_ERROR(ensure(start_));
    BELFRY_RETURN_IF_ERROR(ensure(side_ends_[step.stream]));
  }
  return absl::OkStatus();
}

absl::Status Launcher::PlanStaging(const Plan& plan) {
  const auto is_on_host = [&](int id) {
    const Value& value = plan.values[id];
    return devices_.OnHost(value.home == Value::Home::kVariable
                               ? devices_.DeviceOfVariable(static_cast<int>(value.place))
                               : value.device);
  };
  int64_t bytes = 0;
  for (Instruction& instruction : instructions_) {
    const Step& step = *instruction.step;
    if (step.kind != Step::Kind::kCopy) continue;
    instruction.from_host = is_on_host(step.inputs[0].value);
    instruction.to_host = is_on_host(step.outputs[0]);
    if (!instruction.from_host && !instruction.to_host) continue;
    if (instruction.from_host) copies_from_host_.push_back(&instruction - instructions_.data());
    must_finish_ |= instruction.to_host;
    instruction.staging_offset = bytes;
    bytes += StagedBytes(step.inputs[0].type);
  }
  if (bytes == 0) return absl::OkStatus();
  BELFRY_ASSIGN_OR_RETURN(staging_, device().AllocateStaging(bytes));
  return absl::OkStatus();
}

absl::Status Launcher::Capture(const Addresses& addresses) {
  absl::Status issued;
  absl::StatusOr<std::unique_ptr<Recording>> recording =
      device().stream().Capture([&] { return issued = IssueAll(addresses, false); });
  BELFRY_RETURN_IF_ERROR(issued);
  BELFRY_RETURN_IF_ERROR(BlameAll(recording.status()));
  recording_ = *std::move(recording);
  return absl::OkStatus();
}

absl::Status Launcher::Launch(const Addresses& addresses, LaunchMode mode) {
  for (const size_t index : copies_from_host_) {
    const Instruction& copy = instructions_[index];
    CopyBytes(*copy.step, addresses.values[copy.step->inputs[0].value],
              staging_.get() + copy.staging_offset);
  }
  return recording_ && mode == LaunchMode::kReplay
             ? BlameAll(recording_->Replay())
             : IssueAll(addresses, mode == LaunchMode::kTimed);
}

absl::Status Launcher::IssueAll(const Addresses& addresses, bool timed) {
  Stream& compute = device().stream();
  if (timed) BELFRY_RETURN_IF_ERROR(BlameAll(compute.Synchronize()));
  if (start_) BELFRY_RETURN_IF_ERROR(BlameAll(compute.Record(*start_)));
  for (const auto& [use, end] : side_ends_) {
    BELFRY_RETURN_IF_ERROR(BlameAll(device().stream(use).Wait(*start_)));
  }
  for (Instruction& instruction : instructions_) {
    if (timed) instruction.begin = Clock::now();
    absl::Status status;
    try {
      status = Issue(instruction, addresses);
    } catch (const std::exception& error) {  // From a user's kernel.
      status = absl::InternalError(error.what());
    }
    if (timed) {
      status.Update(device().stream(instruction.step->stream).Synchronize());
      instruction.end = Clock::now();
    }
    BELFRY_RETURN_IF_ERROR(Blame(status, *instruction.step));
  }
  for (const auto& [use, end] : side_ends_) {
    BELFRY_RETURN_IF_ERROR(BlameAll(device().stream(use).Record(*end)));
    BELFRY_RETURN_IF_ERROR(BlameAll(compute.Wait(*end)));
  }
  return absl::OkStatus();
}

absl::Status Launcher::Issue(Instruction& instruction, const Addresses& addresses) {
  const Step& step = *instruction.step;
  Stream& stream = device().stream(step.stream);
  for (Event* event : instruction.waits) BELFRY_RETURN_IF_ERROR(stream.Wait(*event));
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const int value = step.inputs[i].value;
    instruction.inputs[i] = value == kNone ? nullptr : addresses.values[value];
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    instruction.outputs[i] = addresses.values[step.outputs[i]];
  }
  if (step.kind != Step::Kind::kCopy) {
    BELFRY_RETURN_IF_ERROR(
        stream.Launch(*step.kernel, {instruction.inputs, instruction.outputs,
                                     addresses.arenas[device_] + step.scratch_offset}));
  } else if (!instruction.from_host || !instruction.to_host) {
    std::byte* const staged = staging_.get() + instruction.staging_offset;
    BELFRY_RETURN_IF_ERROR(stream.Copy(instruction.to_host ? staged : instruction.outputs[0],
                                       instruction.from_host ? staged : instruction.inputs[0],
                                       step.inputs[0].type.bytes()));
  }
  return instruction.event ? stream.Record(*instruction.event) : absl::OkStatus();
}

absl::Status Launcher::Finish(const Addresses& addresses) {
  BELFRY_RETURN_IF_ERROR(BlameAll(device().stream().Synchronize()));
  for (const Instruction& instruction : instructions_) {
    const Step& step = *instruction.step;
    if (step.may_refuse) BELFRY_RETURN_IF_ERROR(Blame(step.kernel->Refusal(), step));
    if (instruction.to_host) {
      CopyBytes(step, staging_.get() + instruction.staging_offset,
                addresses.values[step.outputs[0]]);
    }
  }
  return absl::OkStatus();
}

absl::Status Launcher::Blame(const absl::Status& status, const Step& step) const {
  return status.ok() ? status : WithContext(status, NameOf(step), " on ", devices_.name(device_));
}

absl::Status Launcher::BlameAll(const absl::Status& status) const {
  if (status.ok()) return status;
  return WithContext(status, "at or before ", NameOf(*instructions_.back().step), " on ",
                     devices_.name(device_), " (profiling runs each node alone)");
}

void Launcher::AppendTimes(Clock::time_point start, Clock::time_point ready,
                           Profile& profile) const {
  const auto since_start = [&](Clock::time_point time) {
    return std::chrono::duration<double>(time - start).count();
  };
  for (const Instruction& instruction : instructions_) {
    const Step& step = *instruction.step;
    profile.push_back({step.node != nullptr ? step.node->name : "", DescribeStep(step),
                       devices_.name(device_), step.flops, since_start(ready),
                       since_start(instruction.begin), since_start(instruction.end)});
    ready = instruction.end;
  }
}

}  // namespace belfry::internal
