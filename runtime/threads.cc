#include "belfry/runtime/threads.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <utility>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace belfry::internal {
namespace {

// Waking a sleeping core costs tens of microseconds, so most waits within a step should spin.
constexpr auto kSpinTime = std::chrono::microseconds(500);

void Futex(std::atomic<Progress::Count>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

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

SeatGuard::SeatGuard(Seat seat) {
  if (seat.core >= 0 && sched_getaffinity(0, sizeof(old_cores_), &old_cores_) == 0) {
    cpu_set_t mask{};
    CPU_SET(seat.core, &mask);
    pinned_ = sched_setaffinity(0, sizeof(mask), &mask) == 0;
  }
#ifdef __SSE2__
  constexpr unsigned kFlushDenormals = 0x8040;
  old_float_mode_ = _mm_getcsr();
  _mm_setcsr(old_float_mode_ | kFlushDenormals);
#endif
}

SeatGuard::~SeatGuard() {
  if (pinned_) sched_setaffinity(0, sizeof(old_cores_), &old_cores_);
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
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
      for (int i = 0; i < 256; ++i) {
        if (reached(count())) return;
      }
      sched_yield();  // A data loader may want the core.
    } while (std::chrono::steady_clock::now() < deadline);
  }
  sleepers_.fetch_add(1);
  for (Count seen = count_.load(); !reached(seen); seen = count_.load()) {
    Futex(count_, FUTEX_WAIT_PRIVATE, seen);
  }
  sleepers_.fetch_sub(1);
}

ThreadPool::ThreadPool(std::vector<Seat> seats) : seats_(std::move(seats)) {
  try {
    for (int thread = 1; thread < size(); ++thread) {
      workers_.emplace_back([this, thread] { Work(thread); });
    }
  } catch (...) {
    Stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Stop() {
  body_ = nullptr;
  started_.Advance();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Work(int thread) {
  const SeatGuard seated(seats_[thread]);
  for (Progress::Count round = 1;; ++round) {
    started_.WaitFor(round, seats_[thread].alone);
    if (body_ == nullptr) return;
    (*body_)(thread);
    finished_.Advance();
  }
}

void ThreadPool::OnEachThread(absl::FunctionRef<void(int)> body) {
  const Progress::Count all_done = finished_.count() + workers_.size();
  body_ = &body;
  started_.Advance();
  body(0);
  finished_.WaitFor(all_done, seats_[0].alone);
}

void ThreadPool::ParallelFor(int64_t tasks, absl::FunctionRef<void(int64_t, int)> body) {
  if (size() == 1 || tasks <= 1) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  std::atomic<int64_t> next = 0;
  OnEachThread([&](int thread) {
    for (int64_t task = next++; task < tasks; task = next++) body(task, thread);
  });
}

}  // namespace belfry::internal
