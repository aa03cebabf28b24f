// The simulated device fails kernels that a card would leave to chance.
#include "belfry/backends/simulated/blocks.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry::internal {
namespace {

using device::Block;
using device::Get;
using device::Put;

// Two blocks, with an input and an output of 512 floats.
class BlockTest : public GraphTest {
 protected:
  absl::Status Launch(std::function<void(const Block&)> kernel) {
    const std::vector<gpu::Operand> operands = {{nullptr, 2048, false}, {nullptr, 2048, true}};
    const std::array<void*, 2> addresses = {input.data(), output.data()};
    return simulated::RunBlocks({"", std::move(kernel), 2, 1024}, false, operands,
                                addresses.data());
  }

  absl::Status LaunchThreads(const std::function<void(const Block&, uint32_t)>& thread) {
    return Launch([&](const Block& block) {
      block.ForEachThread([&](uint32_t i) { thread(block, block.index() * 256 + i); });
    });
  }

  // Each block's threads swap their numbers through shared memory.
  static void Mirror(const Block& block, const std::function<void()>& between) {
    block.ForEachThread([&](uint32_t thread) { block.WriteShared<float>(thread, thread); });
    between();
    block.ForEachThread([&](uint32_t thread) {
      Put(block, 1, block.index() * 256 + thread, block.ReadShared<float>(255 - thread));
    });
  }

  std::vector<float> input = std::vector<float>(512);
  std::vector<float> output = std::vector<float>(512);
};

TEST_F(BlockTest, ABarrierOrdersSharedMemory) {
  ASSERT_OK(Launch([](const Block& block) { Mirror(block, [&] { block.Barrier(); }); }));
  EXPECT_EQ(output[256 + 5], 250);
  EXPECT_ERROR(Launch([](const Block& block) { Mirror(block, [] {}); }), "race in shared memory");
}

TEST_F(BlockTest, EveryThreadMustReachABarrierOrAShuffle) {
  const auto some = [](const Block& block, uint32_t i) {
    if (i < 100) block.Barrier();
  };
  EXPECT_ERROR(LaunchThreads(some), "a barrier that some threads may miss");
  struct Pair {
    float value;
  };
  const auto shuffle = [](const Block& block, uint32_t i) {
    if (i == 3) device::Own<Pair>(block).ShuffleDown(&Pair::value, 1, block);
  };
  EXPECT_ERROR(LaunchThreads(shuffle), "a shuffle that some threads may miss");
}

TEST_F(BlockTest, NoTwoThreadsOrBlocksShareAnElementThatIsWritten) {
  using B = const Block&;
  EXPECT_ERROR(LaunchThreads([](B block, uint32_t i) { Put(block, 1, i / 2, 1.0F); }), "a race");
  EXPECT_ERROR(LaunchThreads([](B block, uint32_t i) { Put(block, 1, i % 256, 1.0F); }), "a race");
  const auto read_another_block = [](B block, uint32_t i) {
    Put(block, 1, i, Get<float>(block, 1, (i + 256) % 512));
  };
  EXPECT_ERROR(LaunchThreads(read_another_block), "a race");
  EXPECT_OK(LaunchThreads([](B block, uint32_t i) { Put(block, 1, i, Get<float>(block, 1, i)); }));
}

TEST_F(BlockTest, AccessesAreInBoundsAlignedAndFewerThanDeclared) {
  using B = const Block&;
  std::array<float, 4> lanes{};
  EXPECT_ERROR(LaunchThreads([](B block, uint32_t i) { Get<float>(block, 0, i + 1); }),
               "past the end");
  EXPECT_ERROR(LaunchThreads([](B block, uint32_t i) { Put(block, 0, i, 1.0F); }),
               "writes to an input");
  EXPECT_ERROR(LaunchThreads([&](B block, uint32_t) { block.Read(0, 2, 4, lanes.data()); }),
               "not aligned");
  EXPECT_ERROR(LaunchThreads([](B block, uint32_t) { block.ReadShared<float>(0); }),
               "has not written");
  const auto walk = [](B block, uint32_t) {
    for (uint32_t i = 0; i < 100; ++i) Get<float>(block, 0, i);
  };
  EXPECT_ERROR(LaunchThreads(walk), "more serial steps than it declares");
}

TEST_F(BlockTest, OurKernelsNeedTheirBarriers) {
  const DeviceScope placed(Sim(0));
  const Output x = Placeholder("x", kF32, {300, 40});
  const std::vector<Feed> feeds = {{x, RandomTensor({300, 40}, 1)}};
  for (const Output& result : {Sum(x, {0}), Transpose(x, {1, 0}), ArgMax(x)}) {
    EXPECT_OK(SimulatedSession(graph, {}).Run({{result}, {}, feeds}));
    EXPECT_ERROR(SimulatedSession(graph, {.skips_barriers = true}).Run({{result}, {}, feeds}),
                 "race in shared memory");
  }
}

}  // namespace
}  // namespace belfry::internal
