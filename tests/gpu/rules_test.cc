// The simulated driver catches what CUDA forbids or leaves to chance.
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry::internal {
namespace {

class RulesTest : public testing::Test {
 protected:
  std::shared_ptr<gpu::Driver> driver = simulated::NewDriver({});
  std::unique_ptr<gpu::Gpu> card = Must(driver->Open(0, {}));
  std::unique_ptr<gpu::DriverStream> first = Must(card->NewStream());
  std::unique_ptr<gpu::DriverStream> second = Must(card->NewStream());
  std::unique_ptr<gpu::DriverEvent> event = Must(card->NewEvent());
  Buffer memory = Must(card->Allocate(8));
  Buffer pinned = Must(card->AllocatePinned(8));
};

TEST_F(RulesTest, MemoryStartsAsNanAndIsOutOfReach) {
  float value = 0;
  ASSERT_OK(first->Copy(&value, memory.get(), sizeof(value)));
  ASSERT_TRUE(Must(first->IsDone()));
  EXPECT_TRUE(std::isnan(value));
  EXPECT_DEATH(*static_cast<volatile std::byte*>(memory.get()) = {}, "");
  EXPECT_ERROR(first->Fill(memory.get() + 4, 0, 8), "past the end");
  EXPECT_ERROR(Must(Must(driver->Open(1, {}))->NewStream())->Fill(memory.get(), 0, 8),
               "another device");
}

TEST_F(RulesTest, OnlyAnEarlierRecordOrdersAccesses) {
  ASSERT_OK(first->Fill(memory.get(), 1, 4));
  ASSERT_OK(second->Wait(*event));
  ASSERT_OK(first->Record(*event));
  EXPECT_OK(second->Fill(memory.get() + 4, 2, 4));
  EXPECT_ERROR(second->Copy(pinned.get(), memory.get(), 8), "a race");
  ASSERT_OK(second->Wait(*event));
  EXPECT_OK(second->Copy(pinned.get(), memory.get(), 8));
  EXPECT_ERROR(first->Fill(memory.get(), 1, 1), "a race");
}

TEST_F(RulesTest, ACaptureRunsOnlyWhenItIsReplayed) {
  *pinned = std::byte{0};
  const auto recording = Must(first->Capture([&] { return first->Fill(pinned.get(), 7, 1); }));
  ASSERT_TRUE(Must(first->IsDone()));
  EXPECT_EQ(*pinned, std::byte{0});
  ASSERT_OK(recording->Replay());
  ASSERT_TRUE(Must(first->IsDone()));
  EXPECT_EQ(*pinned, std::byte{7});
}

TEST_F(RulesTest, ACaptureHasItsRules) {
  float pageable = 0;
  EXPECT_ERROR(first->Capture([&] { return first->Copy(&pageable, memory.get(), 4); }), "pinned");
  EXPECT_ERROR(first->Capture([&] { return first->IsDone().status(); }), "asking after");
  EXPECT_ERROR(first->Capture([&] { return card->Allocate(1).status(); }), "Allocate");
  ASSERT_OK(second->Record(*event));
  EXPECT_ERROR(first->Capture([&] { return first->Wait(*event); }), "other work");
  const auto fork = [&] {
    EXPECT_OK(first->Record(*event));
    return second->Wait(*event);
  };
  EXPECT_ERROR(first->Capture(fork), "waited for all its queues");
  EXPECT_ERROR(second->Wait(*event), "once it has ended");
}

TEST_F(RulesTest, AllRanksReplayACollectiveOrNone) {
  const auto other = Must(driver->Open(1, {}));
  const auto others_queue = Must(other->NewStream());
  const Buffer others_memory = Must(other->Allocate(8));
  const auto communicator = Must(driver->Connect(std::vector{0, 1}, nullptr, 1));
  const auto launch = [&](int rank, gpu::DriverStream& stream, const Buffer& buffer) {
    const std::vector<gpu::Operand> operands = {{buffer.get(), 4, false},
                                                {buffer.get() + 4, 4, true}};
    return Must(communicator->Plan({{{kF32, {}}}, {{}}}, rank))->Launch(stream, operands);
  };
  ASSERT_OK(Must(first->Capture([&] { return launch(0, *first, memory); }))->Replay());
  ASSERT_OK(launch(1, *others_queue, others_memory));
  EXPECT_ERROR(first->IsDone(), "some ranks replay a collective that others launch plainly");
}

}  // namespace
}  // namespace belfry::internal
