// Threads that compute: pinned to cores, and waiting for each other without allocating.
#ifndef BELFRY_RUNTIME_DEVICE_THREADS_H_
#define BELFRY_RUNTIME_DEVICE_THREADS_H_

#include <sched.h>

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace belfry::internal {

// The cores in the calling thread's affinity mask.
std::vector<int> AvailableCores();
// As many of those as a container's CPU quota pays for.
int CountUsableCores();

// Where a thread computes and how it waits.
struct CoreBinding {
  int core = -1;       // Negative: not pinned.
  bool alone = false;  // No other of our threads has this core, so a short wait may spin.
};

// Binds the calling thread, with denormal numbers flushed to zero: they would slow the
// arithmetic a hundredfold. Restores both when it goes. A thread is not pinned to a core outside
// its affinity mask, nor while another program takes much of that core.
class [[nodiscard]] CoreBindingGuard {
 public:
  explicit CoreBindingGuard(CoreBinding binding);
  ~CoreBindingGuard();
  CoreBindingGuard(const CoreBindingGuard&) = delete;
  CoreBindingGuard& operator=(const CoreBindingGuard&) = delete;

 private:
  bool has_core_ = false;
  unsigned old_float_mode_ = 0;
};

// A count that only grows, and that other threads can wait for.
class alignas(64) Progress {
 public:
  // Wraps around; a waiter must stay within 2^31 of the count.
  using Count = uint32_t;

  Count count() const { return count_.load(std::memory_order_acquire); }
  void Advance(Count steps = 1);
  void WaitFor(Count target, bool spin);

 private:
  std::atomic<Count> count_ = 0;
  std::atomic<int> sleepers_ = 0;
};

// A team of one thread per binding, of which the caller is the first and binds itself. Eigen's
// pools allocate for every task, which a warm step must not. For one caller at a time.
class ThreadPool {
 public:
  // Throws std::runtime_error, with the cause, if a thread cannot be started.
  explicit ThreadPool(std::vector<CoreBinding> bindings);
  explicit ThreadPool(int threads = 1) : ThreadPool(std::vector<CoreBinding>(threads)) {}
  ~ThreadPool();

  int size() const { return static_cast<int>(bindings_.size()); }
  CoreBinding binding(int thread) const { return bindings_[thread]; }

  // Calls body(thread) on every thread at once, and returns when all have.
  void OnEachThread(absl::FunctionRef<void(int thread)> body);

  // Calls body(task, thread) for each task in [0, tasks). Tasks go to whichever thread is free, so
  // `thread` may choose scratch memory but must not affect results. A thread that is late
  // is not waited for. Calls do not nest.
  void ParallelFor(int64_t tasks, absl::FunctionRef<void(int64_t task, int thread)> body);

 private:
  static constexpr int64_t kClosed = INT64_MIN;

  void Work(int thread);
  void Stop();

  std::vector<CoreBinding> bindings_;
  const absl::FunctionRef<void(int)>* body_ = nullptr;
  std::atomic<bool> stopping_ = false;
  std::atomic<uint32_t> calls_on_each_ = 0;
  // The workers that have joined the present ParallelFor. Negative while there is none to join.
  alignas(64) std::atomic<int64_t> joined_ = kClosed;
  Progress started_;
  Progress finished_;
  std::vector<std::thread> workers_;
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_DEVICE_THREADS_H_
