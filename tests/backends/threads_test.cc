// The thread pool beside other programs and under limits.
#include <pthread.h>
#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <stdexcept>

#include "belfry/runtime/device/threads.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry::internal {
namespace {

sem_t is_held;
sem_t may_go_on;

TEST(ThreadPool, DoesNotWaitForAWorkerThatGetsNoCore) {
  ThreadPool pool(2);
  pthread_t worker{};
  pool.OnEachThread([&](int thread) {
    if (thread == 1) worker = pthread_self();
  });
  sem_init(&is_held, 0, 0);
  sem_init(&may_go_on, 0, 0);
  const auto earlier = std::signal(SIGUSR2, [](int) {
    sem_post(&is_held);
    sem_wait(&may_go_on);
  });
  pthread_kill(worker, SIGUSR2);
  sem_wait(&is_held);
  int64_t sum = 0;
  for (int call = 0; call < 3; ++call)
    pool.ParallelFor(10, [&](int64_t task, int) { sum += task; });
  EXPECT_EQ(sum, 135);

  sem_post(&may_go_on);
  std::atomic<int> calls = 0;
  pool.OnEachThread([&](int) { ++calls; });
  EXPECT_EQ(calls, 2);
  std::signal(SIGUSR2, earlier);
}

TEST(ThreadPool, RunsEachTaskOnceWheneverWorkersArrive) {
  ThreadPool pool(4);
  for (int call = 0; call < 3000; ++call) {
    std::array<std::atomic<int>, 4> counts{};
    if (call % 7 == 0) {
      pool.OnEachThread([&](int thread) { ++counts[thread]; });
    } else {
      pool.ParallelFor(4, [&](int64_t task, int) { ++counts[task]; });
    }
    for (const std::atomic<int>& count : counts) ASSERT_EQ(count, 1) << call;
  }
}

TEST(ThreadPool, SaysWhyAThreadCannotStart) {
  pthread_attr_t usual;
  pthread_attr_t huge;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&huge);
  pthread_attr_setstacksize(&huge, size_t{1} << 60);
  pthread_setattr_default_np(&huge);
  EXPECT_THAT([] { ThreadPool pool(3); }, testing::ThrowsMessage<std::runtime_error>(testing::AllOf(
                                              testing::HasSubstr("cannot start thread 2 of 3"),
                                              testing::HasSubstr("threads_per_device"))));
  pthread_setattr_default_np(&usual);
}

TEST(CoreBindingGuard, KeepsWithinAnAffinityMaskThatHasShrunk) {
  const std::vector<int> cores = AvailableCores();
  if (cores.size() < 2) GTEST_SKIP() << "It takes two cores.";
  std::thread([&] {
    cpu_set_t first{};
    CPU_SET(cores[0], &first);
    ASSERT_EQ(sched_setaffinity(0, sizeof(first), &first), 0);
    const CoreBindingGuard bound({.core = cores[1], .alone = true});
    EXPECT_THAT(AvailableCores(), testing::ElementsAre(cores[0]));
  }).join();
}

}  // namespace
}  // namespace belfry::internal
