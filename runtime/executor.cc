#include "belfry/runtime/executor.h"

#include <exception>
#include <map>

#include "belfry/base/status.h"
#include "belfry/runtime/step_summary.h"

namespace belfry::internal {

using Home = Value::Home;

Executor::Executor(Plan plan, DeviceSet& devices, bool poison_memory)
    : plan_(std::move(plan)),
      devices_(devices),
      poison_memory_(poison_memory),
      lanes_(plan_.arena_bytes.size()),
      addresses_(plan_.values.size()),
      bound_arenas_(lanes_.size()) {}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(Plan plan, DeviceSet& devices,
                                                           bool poison_memory) {
  std::unique_ptr<Executor> executor(new Executor(std::move(plan), devices, poison_memory));
  BELFRY_RETURN_IF_ERROR(executor->CutIntoLanes());
  BELFRY_RETURN_IF_ERROR(executor->BindLastingValues());
  return executor;
}

absl::Status Executor::CutIntoLanes() {
  const std::vector<int> producers = plan_.Producers();
  // For each step, the latest step of each other device that it needs and that its own device has
  // not yet waited for.
  std::vector<std::vector<int>> awaited(plan_.steps.size());
  std::vector<bool> signals(plan_.steps.size());
  std::map<std::pair<int, int>, int> waited_up_to;
  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    const Step& step = plan_.steps[index];
    std::map<int, int> latest;
    ForEachDependency(step, [&](int value) {
      const int producer = producers[value];
      if (producer == kNone || plan_.steps[producer].device == step.device) return;
      const int source = plan_.steps[producer].device;
      int& known = waited_up_to.try_emplace({step.device, source}, kNone).first->second;
      if (producer > known) latest[source] = known = producer;
    });
    for (const auto& [source, producer] : latest) {
      awaited[index].push_back(producer);
      signals[producer] = true;
    }
  }

  std::vector<Wait> wait_for(plan_.steps.size());
  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    const Step& step = plan_.steps[index];
    Lane& lane = lanes_[step.device];
    Instruction& instruction = lane.instructions.emplace_back(&step);
    instruction.inputs.resize(step.inputs.size());
    instruction.outputs.resize(step.outputs.size());
    for (const int producer : awaited[index]) instruction.waits.push_back(wait_for[producer]);
    if (signals[index]) {
      instruction.signals = true;
      BELFRY_ASSIGN_OR_RETURN(instruction.event, devices_.device(step.device).CreateEvent());
      wait_for[index] = {step.device, ++lane.signals, instruction.event.get()};
    }
  }
  return absl::OkStatus();
}

absl::Status Executor::BindLastingValues() {
  for (int id = 0; id < std::ssize(plan_.values); ++id) {
    Value& value = plan_.values[id];
    if (value.home == Home::kVariable)
      addresses_[id] = devices_.variable(static_cast<int>(value.place));
    if (value.home == Home::kRunCount) addresses_[id] = &run_count_;
    if (value.home == Home::kFeed || value.home == Home::kResult) per_run_values_.push_back(id);
    if (value.home != Home::kConstant) continue;
    addresses_[id] = value.constant.bytes().data();
    if (value.device != kHost) {
      BELFRY_ASSIGN_OR_RETURN(constants_.emplace_back(),
                              devices_.Upload(value.device, value.constant));
      addresses_[id] = constants_.back().get();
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
    moved |= std::exchange(bound_arenas_[device], devices_.arena(device)) != devices_.arena(device);
  }
  for (size_t id = 0; moved && id < plan_.values.size(); ++id) {
    const Value& value = plan_.values[id];
    if (value.home == Home::kArena) addresses_[id] = bound_arenas_[value.device] + value.place;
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
    addresses_[id] = const_cast<std::byte*>(tensor.bytes().data());
  }
  for (int device = 0; device < std::ssize(lanes_); ++device) {
    lanes_[device].start = lanes_[device].progress.count();
    if (!poison_memory_) continue;
    Stream& stream = devices_.device(device).stream();
    BELFRY_RETURN_IF_ERROR(stream.Fill(bound_arenas_[device], 0xFF, plan_.arena_bytes[device]));
    BELFRY_RETURN_IF_ERROR(stream.Synchronize());
  }
  {
    const SeatGuard seated(devices_.drivers().seat(0));
    devices_.drivers().OnEachThread([this](int device) {
      if (device < std::ssize(lanes_)) Drive(device);
    });
  }
  if (!failed_.exchange(false)) return absl::OkStatus();
  for (const auto& collective : plan_.collectives) collective->Reset();
  return std::exchange(failure_, {});
}

void Executor::AppendTimes(Clock::time_point start, Profile& profile) const {
  const auto since_start = [&](Clock::time_point time) {
    return std::chrono::duration<double>(time - start).count();
  };
  for (const Lane& lane : lanes_) {
    for (const Instruction& instruction : lane.instructions) {
      const Step& step = *instruction.step;
      profile.push_back({step.node != nullptr ? step.node->name : "", DescribeStep(step),
                         devices_.name(step.device), step.flops, since_start(instruction.ready),
                         since_start(instruction.begin), since_start(instruction.end)});
    }
  }
}

void Executor::Drive(int device) {
  Lane& lane = lanes_[device];
  for (Instruction& instruction : lane.instructions) {
    absl::Status status;
    try {
      status = Execute(device, instruction);
    } catch (const std::exception& error) {  // From a user's kernel.
      status = absl::InternalError(error.what());
    }
    if (!status.ok()) {
      const Node* node = instruction.step->node;
      Fail(WithContext(status, node != nullptr ? node->Describe() : "a copy", " on ",
                       devices_.name(device)));
    }
    if (failed_.load(std::memory_order_relaxed)) {
      // Wakes whoever waits for this lane; they then see the failure.
      lane.progress.Advance(lane.start + lane.signals - lane.progress.count());
      break;
    }
  }
  if (const absl::Status status = devices_.device(device).stream().Synchronize(); !status.ok()) {
    Fail(WithContext(status, "on ", devices_.name(device)));
  }
}

absl::Status Executor::Execute(int device, Instruction& instruction) {
  Stream& stream = devices_.device(device).stream();
  if (timed_) instruction.ready = Clock::now();
  for (const Wait& wait : instruction.waits) {
    Lane& other = lanes_[wait.device];
    other.progress.WaitFor(other.start + wait.signal, devices_.drivers().seat(device).alone);
    if (failed_) return absl::OkStatus();
    if (wait.event != nullptr) BELFRY_RETURN_IF_ERROR(stream.Wait(*wait.event));
  }

  if (timed_) {
    BELFRY_RETURN_IF_ERROR(stream.Synchronize());
    instruction.begin = Clock::now();
  }
  const Step& step = *instruction.step;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    instruction.inputs[i] =
        step.inputs[i].value == kNone ? nullptr : addresses_[step.inputs[i].value];
  }
  for (size_t i = 0; i < step.outputs.size(); ++i)
    instruction.outputs[i] = addresses_[step.outputs[i]];
  BELFRY_RETURN_IF_ERROR(
      step.kind == Step::Kind::kCopy
          ? stream.Copy(instruction.outputs[0], instruction.inputs[0], step.inputs[0].type.bytes())
          : stream.Launch(*step.kernel, {instruction.inputs, instruction.outputs,
                                         bound_arenas_[device] + step.scratch_offset}));

  // A stream would go on with its queue after a refusal, and write variables.
  if (step.may_refuse) BELFRY_RETURN_IF_ERROR(stream.Synchronize());
  if (timed_) {
    BELFRY_RETURN_IF_ERROR(stream.Synchronize());
    instruction.end = Clock::now();
  }
  if (instruction.event) BELFRY_RETURN_IF_ERROR(stream.Record(*instruction.event));
  if (instruction.signals) lanes_[device].progress.Advance();
  return absl::OkStatus();
}

void Executor::Fail(absl::Status status) {
  if (failed_.exchange(true)) return;
  failure_ = std::move(status);
  for (const auto& collective : plan_.collectives) collective->Abort();
}

}  // namespace belfry::internal
