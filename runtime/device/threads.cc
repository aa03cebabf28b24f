#include "belfry/runtime/device/threads.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cmath>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "belfry/base/system_limits.h"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace belfry::internal {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Waking a sleeping core costs tens of microseconds, so most waits within a step should spin.
constexpr auto kSpinTime = 500us;
constexpr auto kCrowdedSpinTime = 20us;

void Futex(std::atomic<Progress::Count>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

// The calling thread's hold on a core.
//
// A thread that yields to a busy program loses a whole time slice, and all the others then wait for
// it. So one that has lost much time in that way counts as crowded for a while: it sleeps instead
// of yielding, and lets the system move it to a core that is free.
class ThreadAffinity {
 public:
  // False if the thread has a core already, or may not use that one.
  bool Take(int core) {
    if (core < 0 || core_ >= 0 || sched_getaffinity(0, sizeof(allowed_), &allowed_) != 0 ||
        !CPU_ISSET(core, &allowed_)) {
      return false;
    }
    core_ = core;
    IsCrowded(Clock::now());
    return true;
  }

  void Leave() {
    Pin(false);
    core_ = -1;
  }

  // Also pins or frees the thread accordingly.
  bool IsCrowded(Clock::time_point now) {
    const bool is_crowded = now < crowded_until_;
    Pin(!is_crowded);
    return is_crowded;
  }

  // Lets a data loader have the core. Gives the time afterwards.
  Clock::time_point Yield() {
    const Clock::time_point before = Clock::now();
    sched_yield();
    const Clock::time_point after = Clock::now();
    if (after - before < kSpinTime) return after;
    const Clock::duration forgiven = (after - std::exchange(last_loss_, after)) / kToleratedPart;
    lost_ = std::max(lost_ - forgiven, Clock::duration()) + std::min(after - before, kLongSlice);
    if (lost_ > 2 * kLongSlice) {
      lost_ = {};
      crowded_until_ = after + kCrowdedTime;
    }
    return after;
  }

 private:
  static constexpr int kToleratedPart = 4;  // One in so many seconds may go to others.
  static constexpr Clock::duration kLongSlice = 4ms;
  static constexpr Clock::duration kCrowdedTime = 1s;

  void Pin(bool pinned) {
    if (core_ < 0 || std::exchange(is_pinned_, pinned) == pinned) return;
    cpu_set_t own{};
    CPU_SET(core_, &own);
    sched_setaffinity(0, sizeof(own), pinned ? &own : &allowed_);
  }

  int core_ = -1;
  bool is_pinned_ = false;
  cpu_set_t allowed_{};
  Clock::duration lost_{};
  Clock::time_point last_loss_;
  Clock::time_point crowded_until_;
};

constinit thread_local ThreadAffinity affinity;

}  // namespace

int CountUsableCores() {
  const auto cores = static_cast<double>(AvailableCores().size());
  return static_cast<int>(std::ceil(std::min(cores, ReadSystemLimits().cores.value_or(cores))));
}

std::vector<int> AvailableCores() {
  cpu_set_t mask;
  std::vector<int> cores;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) {
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &mask)) cores.push_back(core);
    }
  }
  if (cores.empty()) cores.push_back(-1);
  return cores;
}

CoreBindingGuard::CoreBindingGuard(CoreBinding binding) : has_core_(affinity.Take(binding.core)) {
#ifdef __SSE2__
  constexpr unsigned kFlushDenormals = 0x8040;
  old_float_mode_ = _mm_getcsr();
  _mm_setcsr(old_float_mode_ | kFlushDenormals);
#endif
}

CoreBindingGuard::~CoreBindingGuard() {
  if (has_core_) affinity.Leave();
#ifdef __SSE2__
  _mm_setcsr(old_float_mode_);
#endif
}

void Progress::Advance(Count steps) {
  count_.fetch_add(steps);
  if (sleepers_.load() > 0) Futex(count_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void Progress::WaitFor(Count target, bool spin) {
  const auto reached = [target](Count count) { return static_cast<int32_t>(count - target) >= 0; };
  if (reached(count())) return;
  if (spin) {
    Clock::time_point now = Clock::now();
    const bool is_crowded = affinity.IsCrowded(now);
    const Clock::time_point deadline = now + (is_crowded ? kCrowdedSpinTime : kSpinTime);
    for (; now < deadline; now = is_crowded ? Clock::now() : affinity.Yield()) {
      for (int i = 0; i < 256; ++i) {
        if (reached(count())) return;
      }
    }
    if (reached(count())) return;
  }
  sleepers_.fetch_add(1);
  for (Count seen = count_.load(); !reached(seen); seen = count_.load()) {
    Futex(count_, FUTEX_WAIT_PRIVATE, seen);
  }
  sleepers_.fetch_sub(1);
}

ThreadPool::ThreadPool(std::vector<CoreBinding> bindings) : bindings_(std::move(bindings)) {
  try {
    for (int thread = 1; thread < size(); ++thread) {
      workers_.emplace_back([this, thread] { Work(thread); });
    }
  } catch (const std::system_error& error) {
    Stop();
    throw std::runtime_error(absl::StrCat(
        "cannot start thread ", workers_.size() + 2, " of ", size(), ": ", error.code().message(),
        ". A limit on memory or on processes is in the way: raise it, or take fewer towers or a ",
        "lower threads_per_device."));
  } catch (...) {
    Stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Stop() {
  stopping_ = true;
  started_.Advance();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Work(int thread) {
  const CoreBindingGuard bound(bindings_[thread]);
  uint32_t answered = 0;
  for (Progress::Count seen = 0;;) {
    started_.WaitFor(seen + 1, bindings_[thread].alone);
    seen = started_.count();
    if (stopping_) return;
    const uint32_t calls = calls_on_each_.load();
    if (std::exchange(answered, calls) == calls && joined_.fetch_add(1) < 0) continue;
    (*body_)(thread);
    finished_.Advance();
  }
}

void ThreadPool::OnEachThread(absl::FunctionRef<void(int)> body) {
  const Progress::Count all_done = finished_.count() + workers_.size();
  body_ = &body;
  ++calls_on_each_;
  started_.Advance();
  body(0);
  finished_.WaitFor(all_done, bindings_[0].alone);
}

void ThreadPool::ParallelFor(int64_t tasks, absl::FunctionRef<void(int64_t, int)> body) {
  if (size() == 1 || tasks <= 1) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  std::atomic<int64_t> next = 0;
  const auto take_tasks = [&](int thread) {
    for (int64_t task = next++; task < tasks; task = next++) body(task, thread);
  };
  const absl::FunctionRef<void(int)> work = take_tasks;
  const Progress::Count done = finished_.count();
  body_ = &work;
  joined_ = 0;
  started_.Advance();
  take_tasks(0);
  finished_.WaitFor(done + static_cast<Progress::Count>(joined_.exchange(kClosed)),
                    bindings_[0].alone);
}

}  // namespace belfry::internal
