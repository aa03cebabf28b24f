// A failure at any allocation, kernel or copy of a step gives an error, and no hang or leak.
#include <atomic>
#include <cerrno>

#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/trainers/models.h"

namespace {

std::atomic<int64_t> live_blocks = 0;
std::atomic<int64_t> countdown = -1;  // The allocation that takes it below zero fails.

template <typename Allocate>
void* Attempt(Allocate allocate) {
  if (const int64_t left = countdown >= 0 ? countdown.fetch_sub(1) : -1; left == 0) {
    errno = ENOMEM;
    return nullptr;
  }
  ++live_blocks;
  return allocate();
}

}  // namespace

// These stand in for glibc's, also in shared libraries and behind operator new.
// NOLINTBEGIN
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);

void* malloc(size_t bytes) noexcept {
  return Attempt([=] { return __libc_malloc(bytes); });
}
void* calloc(size_t count, size_t bytes) noexcept {
  return Attempt([=] { return __libc_calloc(count, bytes); });
}
void* realloc(void* old, size_t bytes) noexcept {
  return old == nullptr ? malloc(bytes) : __libc_realloc(old, bytes);
}
void* aligned_alloc(size_t align, size_t bytes) noexcept {
  return Attempt([=] { return __libc_memalign(align, bytes); });
}
int posix_memalign(void** result, size_t align, size_t bytes) noexcept {
  *result = aligned_alloc(align, bytes);
  return *result != nullptr ? 0 : ENOMEM;
}
void free(void* memory) noexcept {
  if (memory != nullptr) --live_blocks;
  __libc_free(memory);
}
}
// NOLINTEND

namespace belfry {
namespace {

class FailureTest : public testing::Test {
 protected:
  // Calls attempt(0), attempt(1), ... until one says that its failure did not strike. Gives how
  // many did.
  static int ExpectNoLeaks(const std::function<bool(int)>& attempt) {
    attempt(1 << 30);  // Fills the caches of the C library and of Belfry's tables.
    for (int nth = 0;; ++nth) {
      int64_t before = live_blocks;
      const bool has_struck = attempt(nth);
      // What a library keeps for later, it allocates only once.
      if (live_blocks != before) {
        before = live_blocks;
        attempt(nth);
      }
      EXPECT_EQ(live_blocks, before) << "failure " << nth << " leaks";
      if (!has_struck || HasFailure()) return nth;
    }
  }

  const LogCapture quiet{[](std::string_view) {}};
  const Bowl bowl;
  const Datapoint batch = {Floats({3, 2}, {1, 2, 3, 4, 5, 6})};
};

TEST_F(FailureTest, AnyAllocationOfTheFirstStepMayFail) {
  const auto build = [&] { return SyncMultiGpuReplicatedTrainer(bowl, {Sgd(0.1)}, CpuDevices(3)); };
  Trainer sound = build();
  ASSERT_OK(sound.Step(batch));
  const State want = StateOf(sound.session());

  const int failures = ExpectNoLeaks([&](int nth) {
    Trainer trainer = Must(Trainer::FromGraph(sound.graph()));
    countdown = nth;
    const absl::Status status = trainer.Step(batch);
    const bool has_struck = countdown.exchange(-1) < 0;
    // A sort, for one, makes do without its buffer.
    if (!status.ok()) {
      EXPECT_TRUE(has_struck) << status;
      EXPECT_OK(trainer.Step(batch)) << "after failure " << nth;
    }
    EXPECT_TRUE(SameBits(StateOf(trainer.session()), want)) << "after failure " << nth;
    return has_struck;
  });
  EXPECT_GT(failures, 1000);
}

TEST_F(FailureTest, AnyCallToAGpuMayFail) {
  using internal::simulated::Fault;
  const Trainer trainer =
      SyncMultiGpuReplicatedTrainer(bowl, {Adam(0.1)}, {internal::Sim(0), internal::Sim(1)});
  RunRequest step{.fetches = {Must(trainer.graph().FindOutput("optimize/cost"))},
                  .targets = {Must(trainer.graph().FindOperation("optimize/op_min"))}};
  for (const TowerHandle& tower : trainer.towers())
    step.feeds.push_back({tower.inputs[0], batch[0]});

  for (const std::string_view name : {"Allocate", "Launch", "Copy", "Collective"}) {
    const int failures = ExpectNoLeaks([&](int nth) {
      int calls = 0;
      const auto fault = [&](std::string_view call) {
        return call == name && calls++ == nth ? Fault::kFailNow : Fault::kNone;
      };
      const bool is_ok =
          internal::SimulatedSession(trainer.graph(), {.fault = fault}).Run(step).ok();
      EXPECT_EQ(is_ok, calls <= nth) << name << " " << nth;
      return calls > nth;
    });
    EXPECT_GT(failures, 1) << name;
  }
}

}  // namespace
}  // namespace belfry
