#include "belfry/backends/simulated/machine.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "belfry/base/status.h"

namespace belfry::internal::simulated {
namespace {

absl::Status Injected(std::string_view call) {
  return absl::InternalError(absl::StrCat("an injected failure of ", call));
}

absl::Status Breach(std::string_view what) {
  return absl::InternalError(absl::StrCat("a capture forbids ", what));
}

}  // namespace

class Machine::EventHandle final : public gpu::DriverEvent {
 public:
  explicit EventHandle(Machine& machine) : machine_(machine) {}

  static std::shared_ptr<Mark>& MarkOf(DriverEvent& event) {
    return static_cast<EventHandle&>(event).mark_;
  }

  absl::StatusOr<bool> IsPassed() override {
    const std::lock_guard lock(machine_.mutex_);
    if (!mark_) return true;
    if (mark_->capture) return Breach("asking after its events");
    return machine_.Poll(*mark_->stream, mark_->clock);
  }

 private:
  Machine& machine_;
  std::shared_ptr<Mark> mark_;
};

class Machine::StreamHandle final : public gpu::DriverStream {
 public:
  StreamHandle(Machine& machine, Machine::SimulatedStream& stream)
      : machine_(machine), stream_(stream) {}
  ~StreamHandle() override {
    const std::lock_guard lock(machine_.mutex_);
    stream_.is_held = false;
  }

  Machine::SimulatedStream& stream() const { return stream_; }

  absl::Status Copy(void* to, const void* from, int64_t bytes) override {
    const auto copy = [bytes](void* const* operands) {
      if (bytes > 0) std::memmove(operands[1], operands[0], bytes);
      return absl::OkStatus();
    };
    return machine_.Launch(
        *this, {"Copy", {{const_cast<void*>(from), bytes, false}, {to, bytes, true}}, copy});
  }
  absl::Status Fill(void* to, uint8_t byte, int64_t bytes) override {
    const auto fill = [byte, bytes](void* const* operands) {
      if (bytes > 0) std::memset(operands[0], byte, bytes);
      return absl::OkStatus();
    };
    return machine_.Launch(*this, {"Fill", {{to, bytes, true}}, fill});
  }
  absl::Status Record(gpu::DriverEvent& event) override {
    return machine_.Record(stream_, EventHandle::MarkOf(event));
  }
  absl::Status Wait(gpu::DriverEvent& event) override {
    return machine_.Wait(stream_, EventHandle::MarkOf(event));
  }
  absl::StatusOr<bool> IsDone() override {
    const std::lock_guard lock(machine_.mutex_);
    if (stream_.capture) return Breach("asking after its queues");
    return machine_.Poll(stream_, stream_.clock);
  }
  absl::StatusOr<std::unique_ptr<Recording>> Capture(
      absl::FunctionRef<absl::Status()> issue) override {
    return machine_.RunCapture(stream_, issue);
  }
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> issue) override {
    const double start = stream_.seconds;
    BELFRY_RETURN_IF_ERROR(issue());
    BELFRY_RETURN_IF_ERROR(IsDone().status());
    return stream_.seconds - start;
  }

 private:
  Machine& machine_;
  Machine::SimulatedStream& stream_;
};

class Machine::Graph final : public Recording {
 public:
  Graph(Machine& machine, std::vector<Submission> submissions)
      : machine_(machine), submissions_(std::move(submissions)) {}
  ~Graph() override {
    if (machine_.options_.on_release) machine_.options_.on_release("a graph");
  }

  absl::Status Replay() override {
    const std::lock_guard lock(machine_.mutex_);
    BELFRY_RETURN_IF_ERROR(machine_.EnterLocked("Replay"));
    for (const Submission& submission : submissions_) BELFRY_RETURN_IF_ERROR(submission());
    return absl::OkStatus();
  }

 private:
  Machine& machine_;
  std::vector<Submission> submissions_;
};

absl::Status Machine::EnterLocked(std::string_view call) const {
  for (const SimulatedStream& stream : streams_) {
    if (stream.capture && stream.capture->thread == std::this_thread::get_id()) return Breach(call);
  }
  return options_.fault && options_.fault(call) == Fault::kFailNow ? Injected(call)
                                                                   : absl::OkStatus();
}

absl::Status Machine::Enter(std::string_view call) {
  const std::lock_guard lock(mutex_);
  return EnterLocked(call);
}

int Machine::NewOwner() {
  const std::lock_guard lock(mutex_);
  errors_.emplace_back();
  return static_cast<int>(errors_.size()) - 1;
}

int64_t Machine::FreeBytes(int gpu) {
  const std::lock_guard lock(mutex_);
  return options_.bytes_per_card - used_bytes_[gpu];
}

absl::StatusOr<Buffer> Machine::Allocate(int owner, std::optional<int> gpu, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  BELFRY_RETURN_IF_ERROR(EnterLocked(gpu ? "Allocate" : "AllocatePinned"));
  int64_t& used = used_bytes_[gpu.value_or(Memory::kPinned)];
  if (const int64_t free = options_.bytes_per_card - used; gpu && bytes > free) {
    return gpu::OutOfMemory(bytes, free);
  }
  BELFRY_ASSIGN_OR_RETURN(std::byte* const address,
                          memory_.Allocate(gpu ? owner : Memory::kPinned, bytes));
  used += bytes;
  return Buffer(address, [this, &used, bytes, gpu](std::byte* block) {
    if (gpu && options_.on_release) options_.on_release("memory");
    const std::lock_guard held(mutex_);
    memory_.Free(block);
    used -= bytes;
  });
}

std::unique_ptr<gpu::DriverStream> Machine::NewStream(int owner) {
  const std::lock_guard lock(mutex_);
  const auto spare = std::ranges::find_if(  // Keeps the clocks short.
      streams_,
      [](const SimulatedStream& stream) { return !stream.is_held && stream.tasks.empty(); });
  SimulatedStream& stream =
      spare != streams_.end() ? *spare : streams_.emplace_back(static_cast<int>(streams_.size()));
  stream.owner = owner;
  stream.is_held = true;
  return std::make_unique<StreamHandle>(*this, stream);
}

std::unique_ptr<gpu::DriverEvent> Machine::NewEvent() {
  return std::make_unique<EventHandle>(*this);
}

absl::Status Machine::Launch(gpu::DriverStream& handle, Work work) {
  const std::lock_guard lock(mutex_);
  SimulatedStream& stream = static_cast<StreamHandle&>(handle).stream();
  for (const gpu::Operand& operand : work.operands) {
    if (stream.capture && memory_.IsPageable(operand)) return Breach("memory that is not pinned");
  }
  return Submit(stream, [this, &stream, work = std::move(work)] { return Enqueue(stream, work); });
}

bool Machine::IsCapturing(gpu::DriverStream& handle) {
  const std::lock_guard lock(mutex_);
  return static_cast<StreamHandle&>(handle).stream().capture != nullptr;
}

absl::Status Machine::Submit(SimulatedStream& stream, Submission submission) {
  if (!stream.capture) return submission();
  stream.captured.Tick(stream.id);
  stream.capture->submissions.push_back(std::move(submission));
  return absl::OkStatus();
}

absl::Status Machine::Enqueue(SimulatedStream& stream, const Work& work, const VectorClock& after) {
  const Fault fault = options_.fault ? options_.fault(work.call) : Fault::kNone;
  if (fault == Fault::kSkip) return absl::OkStatus();
  if (fault == Fault::kFailNow) return Injected(work.call);
  stream.clock.Join(host_);
  stream.clock.Join(after);
  stream.clock.Tick(stream.id);
  stream.seconds += work.seconds;
  Task& task = stream.tasks.emplace_back();
  std::vector<std::shared_ptr<void>> reached;
  for (const gpu::Operand& operand : work.operands) {
    BELFRY_ASSIGN_OR_RETURN(reached.emplace_back(),
                            memory_.Reach(operand, {stream.id, stream.clock, host_, stream.owner,
                                                    work.call == "Copy"}));
  }
  task.may_start = fault == Fault::kHang ? [] { return false; } : work.may_start;
  task.run = [run = work.run, call = work.call, given = work.operands, reached, fault] {
    if (fault == Fault::kFailLater) return Injected(call);
    std::vector<void*> operands;
    for (const std::shared_ptr<void>& bytes : reached) operands.push_back(bytes.get());
    absl::Status status = run ? run(operands.data()) : absl::OkStatus();
    std::set<std::byte*> last_bytes;  // An operand may be given twice, and two flips would cancel.
    for (size_t i = 0; fault == Fault::kCorrupt && i < given.size(); ++i) {
      if (given[i].is_written && given[i].bytes > 0) {
        last_bytes.insert(static_cast<std::byte*>(operands[i]) + given[i].bytes - 1);
      }
    }
    for (std::byte* const byte : last_bytes) *byte ^= std::byte{0x40};
    return status;
  };
  while (random_.Below(4) == 0) RunAnyTask();
  return absl::OkStatus();
}

absl::Status Machine::Record(SimulatedStream& stream, std::shared_ptr<Mark>& mark) {
  const std::lock_guard lock(mutex_);
  const auto made = mark = std::make_shared<Mark>(&stream, stream.capture);
  absl::Status status = Submit(stream, [this, &stream, made] {
    absl::Status queued = Enqueue(stream, {"Record"});
    made->clock = stream.clock;
    return queued;
  });
  made->captured = stream.captured;
  return status;
}

absl::Status Machine::Wait(SimulatedStream& stream, const std::shared_ptr<Mark>& mark) {
  const std::lock_guard lock(mutex_);
  if (!mark) return absl::OkStatus();
  if (mark->capture != mark->stream->capture && mark->capture) {
    return Breach("waiting for its events once it has ended");
  }
  if (stream.capture && stream.capture != mark->capture) return Breach("waiting for other work");
  stream.capture = mark->capture;
  stream.captured.Join(mark->captured);
  return Submit(stream, [this, &stream, mark] {
    const SimulatedStream& other = *mark->stream;
    const auto is_passed = [&other, tick = mark->clock.Of(other.id)] {
      return other.finished >= tick;
    };
    return Enqueue(stream, {.call = "Wait", .may_start = is_passed}, mark->clock);
  });
}

absl::StatusOr<bool> Machine::Poll(SimulatedStream& stream, const VectorClock& point) {
  while (stream.finished < point.Of(stream.id)) {
    if (!RunAnyTask()) return false;
  }
  host_.Join(point);
  BELFRY_RETURN_IF_ERROR(std::exchange(errors_[stream.owner], {}));
  return true;
}

absl::StatusOr<std::unique_ptr<Recording>> Machine::RunCapture(
    SimulatedStream& origin, absl::FunctionRef<absl::Status()> issue) {
  std::unique_lock lock(mutex_);
  BELFRY_RETURN_IF_ERROR(EnterLocked("Capture"));
  const auto capture = origin.capture = std::make_shared<Capture>(std::this_thread::get_id());
  lock.unlock();
  absl::Status status = issue();
  lock.lock();
  for (SimulatedStream& stream : streams_) {
    if (stream.capture != capture) continue;
    stream.capture = nullptr;
    if (origin.captured.Of(stream.id) < stream.captured.Of(stream.id)) {
      status.Update(Breach("ending before it has waited for all its queues"));
    }
  }
  std::vector<Submission> submissions = std::exchange(capture->submissions, {});
  BELFRY_RETURN_IF_ERROR(status);
  return std::make_unique<Graph>(*this, std::move(submissions));
}

bool Machine::RunAnyTask() {
  std::vector<SimulatedStream*> ready;
  for (SimulatedStream& stream : streams_) {
    if (!stream.tasks.empty() && (!stream.tasks[0].may_start || stream.tasks[0].may_start())) {
      ready.push_back(&stream);
    }
  }
  if (ready.empty()) return false;
  SimulatedStream& stream = *ready[random_.Below(std::ssize(ready))];
  const CoreBindingGuard without_denormals({});
  if (stream.tasks[0].run) errors_[stream.owner].Update(stream.tasks[0].run());
  stream.tasks.pop_front();
  ++stream.finished;
  return true;
}

}  // namespace belfry::internal::simulated
