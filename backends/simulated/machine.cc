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

class Machine::MarkerHandle final : public gpu::Marker {
 public:
  explicit MarkerHandle(Machine& machine) : machine_(machine) {}

  static std::shared_ptr<Mark>& MarkOf(Marker& marker) {
    return static_cast<MarkerHandle&>(marker).mark_;
  }

  absl::StatusOr<bool> IsPassed() override {
    const std::lock_guard lock(machine_.mutex_);
    if (!mark_) return true;
    if (mark_->capture) return Breach("asking after its events");
    return machine_.Poll(*mark_->queue, mark_->clock);
  }

 private:
  Machine& machine_;
  std::shared_ptr<Mark> mark_;
};

class Machine::QueueHandle final : public gpu::Queue {
 public:
  QueueHandle(Machine& machine, Machine::Queue& queue) : machine_(machine), queue_(queue) {}
  ~QueueHandle() override {
    const std::lock_guard lock(machine_.mutex_);
    queue_.is_held = false;
  }

  Machine::Queue& queue() const { return queue_; }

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
  absl::Status Record(gpu::Marker& marker) override {
    return machine_.Record(queue_, MarkerHandle::MarkOf(marker));
  }
  absl::Status Wait(gpu::Marker& marker) override {
    return machine_.Wait(queue_, MarkerHandle::MarkOf(marker));
  }
  absl::StatusOr<bool> IsDone() override {
    const std::lock_guard lock(machine_.mutex_);
    if (queue_.capture) return Breach("asking after its queues");
    return machine_.Poll(queue_, queue_.clock);
  }
  absl::StatusOr<std::unique_ptr<Recording>> Capture(
      absl::FunctionRef<absl::Status()> issue) override {
    return machine_.RunCapture(queue_, issue);
  }
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> issue) override {
    const double start = queue_.seconds;
    BELFRY_RETURN_IF_ERROR(issue());
    BELFRY_RETURN_IF_ERROR(IsDone().status());
    return queue_.seconds - start;
  }

 private:
  Machine& machine_;
  Machine::Queue& queue_;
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
  for (const Queue& queue : queues_) {
    if (queue.capture && queue.capture->thread == std::this_thread::get_id()) return Breach(call);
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

absl::StatusOr<Buffer> Machine::Allocate(int owner, std::optional<int> card, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  BELFRY_RETURN_IF_ERROR(EnterLocked(card ? "Allocate" : "AllocatePinned"));
  int64_t& used = used_bytes_[card.value_or(Memory::kPinned)];
  if (const int64_t free = options_.bytes_per_card - used; card && bytes > free) {
    return gpu::OutOfMemory(bytes, free);
  }
  BELFRY_ASSIGN_OR_RETURN(std::byte* const address,
                          memory_.Allocate(card ? owner : Memory::kPinned, bytes));
  used += bytes;
  return Buffer(address, [this, &used, bytes, card](std::byte* block) {
    if (card && options_.on_release) options_.on_release("memory");
    const std::lock_guard held(mutex_);
    memory_.Free(block);
    used -= bytes;
  });
}

std::unique_ptr<gpu::Queue> Machine::NewQueue(int owner) {
  const std::lock_guard lock(mutex_);
  const auto spare = std::ranges::find_if(  // Keeps the clocks short.
      queues_, [](const Queue& queue) { return !queue.is_held && queue.tasks.empty(); });
  Queue& queue =
      spare != queues_.end() ? *spare : queues_.emplace_back(static_cast<int>(queues_.size()));
  queue.owner = owner;
  queue.is_held = true;
  return std::make_unique<QueueHandle>(*this, queue);
}

std::unique_ptr<gpu::Marker> Machine::NewMarker() { return std::make_unique<MarkerHandle>(*this); }

absl::Status Machine::Launch(gpu::Queue& handle, Work work) {
  const std::lock_guard lock(mutex_);
  Queue& queue = static_cast<QueueHandle&>(handle).queue();
  for (const gpu::Operand& operand : work.operands) {
    if (queue.capture && memory_.IsPageable(operand)) return Breach("memory that is not pinned");
  }
  return Submit(queue, [this, &queue, work = std::move(work)] { return Enqueue(queue, work); });
}

bool Machine::IsCapturing(gpu::Queue& handle) {
  const std::lock_guard lock(mutex_);
  return static_cast<QueueHandle&>(handle).queue().capture != nullptr;
}

absl::Status Machine::Submit(Queue& queue, Submission submission) {
  if (!queue.capture) return submission();
  queue.captured.Tick(queue.id);
  queue.capture->submissions.push_back(std::move(submission));
  return absl::OkStatus();
}

absl::Status Machine::Enqueue(Queue& queue, const Work& work, const VectorClock& after) {
  const Fault fault = options_.fault ? options_.fault(work.call) : Fault::kNone;
  if (fault == Fault::kSkip) return absl::OkStatus();
  if (fault == Fault::kFailNow) return Injected(work.call);
  queue.clock.Join(host_);
  queue.clock.Join(after);
  queue.clock.Tick(queue.id);
  queue.seconds += work.seconds;
  Task& task = queue.tasks.emplace_back();
  std::vector<std::shared_ptr<void>> reached;
  for (const gpu::Operand& operand : work.operands) {
    BELFRY_ASSIGN_OR_RETURN(
        reached.emplace_back(),
        memory_.Reach(operand, {queue.id, queue.clock, host_, queue.owner, work.call == "Copy"}));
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

absl::Status Machine::Record(Queue& queue, std::shared_ptr<Mark>& mark) {
  const std::lock_guard lock(mutex_);
  const auto made = mark = std::make_shared<Mark>(&queue, queue.capture);
  absl::Status status = Submit(queue, [this, &queue, made] {
    absl::Status queued = Enqueue(queue, {"Record"});
    made->clock = queue.clock;
    return queued;
  });
  made->captured = queue.captured;
  return status;
}

absl::Status Machine::Wait(Queue& queue, const std::shared_ptr<Mark>& mark) {
  const std::lock_guard lock(mutex_);
  if (!mark) return absl::OkStatus();
  if (mark->capture != mark->queue->capture && mark->capture) {
    return Breach("waiting for its events once it has ended");
  }
  if (queue.capture && queue.capture != mark->capture) return Breach("waiting for other work");
  queue.capture = mark->capture;
  queue.captured.Join(mark->captured);
  return Submit(queue, [this, &queue, mark] {
    const Queue& other = *mark->queue;
    const auto is_passed = [&other, tick = mark->clock.Of(other.id)] {
      return other.finished >= tick;
    };
    return Enqueue(queue, {.call = "Wait", .may_start = is_passed}, mark->clock);
  });
}

absl::StatusOr<bool> Machine::Poll(Queue& queue, const VectorClock& point) {
  while (queue.finished < point.Of(queue.id)) {
    if (!RunAnyTask()) return false;
  }
  host_.Join(point);
  BELFRY_RETURN_IF_ERROR(std::exchange(errors_[queue.owner], {}));
  return true;
}

absl::StatusOr<std::unique_ptr<Recording>> Machine::RunCapture(
    Queue& origin, absl::FunctionRef<absl::Status()> issue) {
  std::unique_lock lock(mutex_);
  BELFRY_RETURN_IF_ERROR(EnterLocked("Capture"));
  const auto capture = origin.capture = std::make_shared<Capture>(std::this_thread::get_id());
  lock.unlock();
  absl::Status status = issue();
  lock.lock();
  for (Queue& queue : queues_) {
    if (queue.capture != capture) continue;
    queue.capture = nullptr;
    if (origin.captured.Of(queue.id) < queue.captured.Of(queue.id)) {
      status.Update(Breach("ending before it has waited for all its queues"));
    }
  }
  std::vector<Submission> submissions = std::exchange(capture->submissions, {});
  BELFRY_RETURN_IF_ERROR(status);
  return std::make_unique<Graph>(*this, std::move(submissions));
}

bool Machine::RunAnyTask() {
  std::vector<Queue*> ready;
  for (Queue& queue : queues_) {
    if (!queue.tasks.empty() && (!queue.tasks[0].may_start || queue.tasks[0].may_start())) {
      ready.push_back(&queue);
    }
  }
  if (ready.empty()) return false;
  Queue& queue = *ready[random_.Below(std::ssize(ready))];
  const SeatGuard without_denormals({});
  if (queue.tasks[0].run) errors_[queue.owner].Update(queue.tasks[0].run());
  queue.tasks.pop_front();
  ++queue.finished;
  return true;
}

}  // namespace belfry::internal::simulated
