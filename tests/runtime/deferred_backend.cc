#include "belfry/tests/runtime/deferred_backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <set>

#include "belfry/backends/cpu/cpu_backend.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"

namespace belfry {
namespace internal {
namespace {

struct Task {
  std::function<absl::Status()> work;
  std::function<bool()> may_start;  // Empty: at once.
};

struct Queue {
  std::deque<Task> tasks;
  absl::Status first_error;
};

// All devices' queues and memory, under one lock. Tasks run on whichever thread waits for one.
class Machine {
 public:
  explicit Machine(uint64_t seed) : random_(seed) {}

  Queue& AddQueue() { return queues_.emplace_back(); }

  void Push(Queue& queue, Task task) {
    Change([&] {
      queue.tasks.push_back(std::move(task));
      while (random_.Below(4) == 0) RunAnyTask();
    });
  }

  void Change(absl::FunctionRef<void()> change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  void RunUntil(absl::FunctionRef<bool()> done) {
    std::unique_lock lock(mutex_);
    while (!done()) {
      if (!RunAnyTask()) changed_.wait(lock);
    }
  }

  // The address is one that cannot be touched; tasks reach the bytes through Reach().
  Buffer Allocate(const Queue& owner, int64_t bytes) {
    const int64_t padded = bytes + 1;
    auto* const address = static_cast<std::byte*>(
        mmap(nullptr, padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    Change([&] { blocks_[address] = {&owner, Tensor::Full(kU8, {padded}, 0xFF)}; });
    return {address, [this, padded](std::byte* block) {
              Change([&] { blocks_.erase(block); });
              munmap(block, padded);
            }};
  }

  // For tasks. Without an `owner` any memory will do, the host's too.
  void* Reach(const void* pointer, const Queue* owner = nullptr) {
    const auto* const address = static_cast<const std::byte*>(pointer);
    const auto block = blocks_.lower_bound(address);
    if (block != blocks_.end() && address < block->first + block->second.bytes.num_elements() &&
        (owner == nullptr || owner == block->second.owner)) {
      return block->second.bytes.bytes().data() + (address - block->first);
    }
    if (owner != nullptr && address != nullptr) throw std::logic_error("foreign memory");
    return const_cast<void*>(pointer);
  }

 private:
  struct Block {
    const Queue* owner;
    Tensor bytes;
  };

  bool RunAnyTask() {
    std::vector<Queue*> free;
    for (Queue& queue : queues_) {
      if (!queue.tasks.empty() && (!queue.tasks[0].may_start || queue.tasks[0].may_start())) {
        free.push_back(&queue);
      }
    }
    if (free.empty()) return false;
    Queue& queue = *free[random_.Below(std::ssize(free))];
    const SeatGuard seated({});
    try {
      if (queue.tasks[0].work) queue.first_error.Update(queue.tasks[0].work());
    } catch (const std::logic_error& error) {
      queue.first_error.Update(absl::InternalError(error.what()));
    }
    queue.tasks.pop_front();
    changed_.notify_all();
    return true;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  RandomStream random_;
  std::list<Queue> queues_;
  std::map<const std::byte*, Block, std::greater<>> blocks_;
};

Task Increment(int& counter) {
  return {[&counter] {
    ++counter;
    return absl::OkStatus();
  }};
}

struct DeferredEvent final : Event {
  explicit DeferredEvent(Machine& owner) : machine(owner) {}

  absl::Status Synchronize() override {
    machine.RunUntil([this] { return passed == recorded; });
    return absl::OkStatus();
  }

  Machine& machine;
  int recorded = 0;
  int passed = 0;
};

// Has a host kernel run when the stream comes to it.
class DeferredKernel final : public Kernel {
 public:
  DeferredKernel(Machine& machine, Queue& queue, std::unique_ptr<Kernel> kernel)
      : machine_(machine), queue_(queue), kernel_(std::move(kernel)) {}

  absl::Status Run(const KernelArgs& args) override {
    machine_.Push(queue_, {[this, args] {
                    std::vector<const void*> inputs;
                    std::vector<void*> outputs;
                    for (const void* input : args.inputs) inputs.push_back(Reach(input));
                    for (const void* output : args.outputs) outputs.push_back(Reach(output));
                    return kernel_->Run({inputs, outputs, Reach(args.scratch), &pool_});
                  }});
    return absl::OkStatus();
  }

  int64_t scratch_bytes() const override { return kernel_->scratch_bytes(); }

  bool MayOverwrite(int input, int output) const override {
    return kernel_->MayOverwrite(input, output);
  }

  std::vector<Packing> TakePackings() override {
    std::vector<Packing> packings = kernel_->TakePackings();
    for (Packing& packing : packings) {
      packing.packer =
          std::make_unique<DeferredKernel>(machine_, queue_, std::move(packing.packer));
    }
    return packings;
  }

 private:
  void* Reach(const void* pointer) const { return machine_.Reach(pointer, &queue_); }

  Machine& machine_;
  Queue& queue_;
  std::unique_ptr<Kernel> kernel_;
  ThreadPool pool_;
};

class DeferredDevice final : public Device, private Stream {
 public:
  DeferredDevice(Machine& machine, std::unique_ptr<Device> host)
      : machine_(machine), queue_(machine.AddQueue()), host_(std::move(host)) {}

  Queue& queue() { return queue_; }

  bool shares_host_memory() const override { return false; }
  Seat seat() const override { return {}; }
  Stream& stream() override { return *this; }

  absl::StatusOr<Buffer> Allocate(int64_t bytes) override {
    return machine_.Allocate(queue_, bytes);
  }

  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override {
    return std::make_unique<DeferredEvent>(machine_);
  }

  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const OpSpec& spec) override {
    return Defer(host_->CreateKernel(spec));
  }

  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const LoopProgram& program) override {
    return Defer(host_->CreateKernel(program));
  }

 private:
  absl::StatusOr<std::unique_ptr<Kernel>> Defer(absl::StatusOr<std::unique_ptr<Kernel>> kernel) {
    if (!kernel.ok()) return kernel;
    return std::make_unique<DeferredKernel>(machine_, queue_, *std::move(kernel));
  }

  absl::Status Push(Task task) {
    machine_.Push(queue_, std::move(task));
    return absl::OkStatus();
  }

  absl::Status Launch(Kernel& kernel, KernelArgs args) override { return kernel.Run(args); }

  absl::Status Copy(void* to, const void* from, int64_t bytes) override {
    return Push({[=, this] {
      if (bytes > 0) std::memcpy(machine_.Reach(to), machine_.Reach(from), bytes);
      return absl::OkStatus();
    }});
  }

  absl::Status Fill(void* to, uint8_t byte, int64_t bytes) override {
    return Push({[=, this] {
      if (bytes > 0) std::memset(machine_.Reach(to, &queue_), byte, bytes);
      return absl::OkStatus();
    }});
  }

  absl::Status Record(Event& event) override {
    auto& ours = static_cast<DeferredEvent&>(event);
    ++ours.recorded;
    return Push(Increment(ours.passed));
  }

  absl::Status Wait(Event& event) override {
    const auto& ours = static_cast<DeferredEvent&>(event);
    return Push({.may_start = [&ours, latest = ours.recorded] { return ours.passed >= latest; }});
  }

  absl::Status Synchronize() override {
    machine_.RunUntil([this] { return queue_.tasks.empty(); });
    return std::exchange(queue_.first_error, {});
  }

  Machine& machine_;
  Queue& queue_;
  std::unique_ptr<Device> host_;
};

// The ranks meet in their streams, not in the threads that launch them.
class DeferredCollective final : public Collective {
 public:
  DeferredCollective(Machine& machine, std::vector<Queue*> queues)
      : machine_(machine),
        queues_(std::move(queues)),
        args_(queues_.size()),
        meetings_(queues_.size()) {}

  absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const CollectiveSpec& spec,
                                                       int rank) override {
    return std::make_unique<RankKernel>(*this, spec, rank);
  }

  void Abort() override {
    machine_.Change([this] { aborted_ = true; });
  }

  void Reset() override {
    aborted_ = false;
    arrivals_ = 0;
    std::ranges::fill(meetings_, 0);
  }

 private:
  struct RankKernel final : Kernel {
    RankKernel(DeferredCollective& its_group, CollectiveSpec its_spec, int its_rank)
        : group(its_group), spec(std::move(its_spec)), rank(its_rank) {}

    absl::Status Run(const KernelArgs& args) override {
      const auto announce = [this, args] { group.args_[rank] = args; };
      group.Meet(rank, announce);
      group.Meet(rank, [this] { group.Combine(spec, rank); });
      return absl::OkStatus();
    }

    DeferredCollective& group;
    CollectiveSpec spec;
    int rank;
  };

  // Queues `work`, and then a wait for all ranks to have done theirs.
  void Meet(int rank, const std::function<void()>& work) {
    machine_.Push(*queues_[rank], {[this, work] {
      if (aborted_) return absl::CancelledError("another device failed");
      work();
      ++arrivals_;
      return absl::OkStatus();
    }});
    const int64_t all = ++meetings_[rank] * std::ssize(queues_);
    machine_.Push(*queues_[rank],
                  {.may_start = [this, all] { return aborted_ || arrivals_ >= all; }});
  }

  void Combine(const CollectiveSpec& spec, int rank) {
    for (size_t tensor = 0; tensor < spec.tensors.size(); ++tensor) {
      const auto input = [&](size_t of) {
        return static_cast<float*>(machine_.Reach(args_[of].inputs[tensor], queues_[of]));
      };
      auto* const sum =
          static_cast<float*>(machine_.Reach(args_[rank].outputs[tensor], queues_[rank]));
      const int64_t count = spec.tensors[tensor].shape.num_elements();
      std::copy_n(input(std::max(spec.root, 0)), count, sum);
      for (size_t other = 1; spec.root < 0 && other < queues_.size(); ++other) {
        std::transform(sum, sum + count, input(other), sum, std::plus());
      }
    }
  }

  Machine& machine_;
  std::vector<Queue*> queues_;
  std::vector<KernelArgs> args_;
  std::vector<int> meetings_;
  int arrivals_ = 0;
  bool aborted_ = false;
};

class DeferredBackend final : public Backend {
 public:
  DeferredBackend(int threads_per_device, uint64_t seed)
      : cpu_(cpu::NewBackend(threads_per_device)), machine_(seed) {}

  absl::StatusOr<std::unique_ptr<Device>> Open(const DeviceName& name,
                                               const DeviceList& all) override {
    if (name.kind != "gpu") return cpu_->Open(name, all);
    return std::make_unique<DeferredDevice>(machine_, cpu_->OpenHost());
  }

  std::unique_ptr<Device> OpenHost() override { return cpu_->OpenHost(); }

  // For floats, among distinct devices of ours.
  std::unique_ptr<Collective> CreateCollective(std::span<Device* const> ranks) override {
    if (std::ranges::all_of(ranks, &Device::shares_host_memory)) {
      return cpu_->CreateCollective(ranks);
    }
    if (std::ranges::any_of(ranks, &Device::shares_host_memory) ||
        std::set(ranks.begin(), ranks.end()).size() < ranks.size()) {
      return nullptr;
    }
    std::vector<Queue*> queues;
    for (Device* rank : ranks) queues.push_back(&static_cast<DeferredDevice*>(rank)->queue());
    return std::make_unique<DeferredCollective>(machine_, std::move(queues));
  }

 private:
  std::unique_ptr<Backend> cpu_;
  Machine machine_;
};

}  // namespace
}  // namespace internal

Session NewDeferredSession(Graph graph, const SessionOptions& options, uint64_t order_seed) {
  return {std::move(graph),
          std::make_unique<internal::DeferredBackend>(options.threads_per_device, order_seed),
          options};
}

}  // namespace belfry
