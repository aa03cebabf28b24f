// How much of the machine this process may use: a container's limits, which Linux keeps in cgroups.
#ifndef BELFRY_BASE_SYSTEM_LIMITS_H_
#define BELFRY_BASE_SYSTEM_LIMITS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace belfry::internal {

// The least of those of the process's cgroup and of the cgroups above it, in either version.
struct SystemLimits {
  std::optional<double> cores;  // The CPU time that it may take in each second.
  std::optional<int64_t> memory_bytes;
};

// From /proc and /sys under `root`.
SystemLimits ReadSystemLimits(const std::string& root = "");

// In bytes, of the container or else the machine.
struct MemoryUse {
  int64_t limit;
  int64_t held;  // By this process.
  int64_t free;  // With the swap.
  bool is_container;
};

// The process holds at least `reserved`, which it may not have touched yet.
std::optional<MemoryUse> ReadMemoryUse(int64_t reserved = 0, const std::string& root = "");

// Linux grants more memory than it has, and kills the process that then touches it. So this is
// ResourceExhausted if `bytes` more are not free.
absl::Status CheckFitsInMemory(int64_t bytes, int64_t reserved = 0, const std::string& root = "");

}  // namespace belfry::internal

#endif  // BELFRY_BASE_SYSTEM_LIMITS_H_
