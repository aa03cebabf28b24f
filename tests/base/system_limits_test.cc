// A container's limits, read from files that are laid out as Linux's.
#include "belfry/base/system_limits.h"
#include "belfry/base/tensor.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMiB = 1 << 20;

class SystemLimitsTest : public testing::Test {
 protected:
  SystemLimitsTest() {
    root.Write("proc/meminfo", "MemTotal:  8388608 kB\nMemFree:  1 kB\nSwapFree:  0 kB\n");
    root.Write("proc/self/status", "Name:\tbelfry\nRssAnon:\t  102400 kB\n");
  }

  const Scratch root;
};

TEST_F(SystemLimitsTest, TheLeastOfNestedGroupsHolds) {
  root.Write("proc/self/cgroup", "0::/pod/container\n");
  root.Write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  root.Write("sys/fs/cgroup/pod/memory.max", "max\n");
  root.Write("sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  root.Write("sys/fs/cgroup/pod/container/memory.max", "1073741824\n");
  const SystemLimits limits = ReadSystemLimits(root.path());
  EXPECT_EQ(limits.cores, 2.5);
  EXPECT_EQ(limits.memory_bytes, 1024 * kMiB);
}

TEST_F(SystemLimitsTest, AContainerOfVersionOneSeesItsGroupAtTheTop) {
  root.Write("proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912\n");
  EXPECT_EQ(ReadSystemLimits(root.path()).cores, std::nullopt);
  EXPECT_EQ(ReadSystemLimits(root.path()).memory_bytes, 512 * kMiB);
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(ReadSystemLimits(root.path()).cores, 0.5);
}

TEST_F(SystemLimitsTest, WhatDoesNotFitIsRefusedWithItsSize) {
  EXPECT_OK(CheckFitsInMemory(8000 * kMiB, 0, root.path()));
  EXPECT_ERROR(CheckFitsInMemory(8100 * kMiB, 0, root.path()), "8100 MiB: the machine has 8192");
  root.Write("proc/self/cgroup", "0::/\n");
  root.Write("sys/fs/cgroup/memory.max", "1073741824\n");
  EXPECT_OK(CheckFitsInMemory(900 * kMiB, 0, root.path()));
  const absl::Status status = CheckFitsInMemory(900 * kMiB, 600 * kMiB, root.path());
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_ERROR(status, "900 MiB: the container has 1024 MiB, of which this process holds 600");
}

TEST_F(SystemLimitsTest, ATensorPastThisMachinesMemoryIsRefused) {
  EXPECT_ERROR(Tensor::Allocate({kF64, {int64_t{1} << 40}}), "of which this process holds");
}

}  // namespace
}  // namespace belfry::internal
