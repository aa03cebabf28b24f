#include "belfry/base/system_limits.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace belfry::internal {
namespace {

// The file's nth word. Nothing for "max", for -1 and for a file that is absent: there is no limit.
std::optional<int64_t> ReadLimit(const std::string& file, int nth = 0) {
  std::ifstream stream(file);
  std::string word;
  for (int i = 0; i <= nth; ++i) stream >> word;
  int64_t limit = 0;
  if (!stream || !absl::SimpleAtoi(word, &limit) || limit <= 0) return std::nullopt;
  return limit;
}

// Of a line such as "MemTotal:  1024 kB". 0 if there is none.
int64_t ReadBytes(const std::string& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string word; stream >> word;) {
    if (int64_t kib = 0; word == key && stream >> kib) return kib << 10;
  }
  return 0;
}

template <typename T>
void Lower(std::optional<T>& least, std::optional<T> limit) {
  if (limit && (!least || *limit < *least)) least = limit;
}

std::optional<double> Ratio(std::optional<int64_t> quota, std::optional<int64_t> period) {
  if (!quota || !period) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

void ReadGroup(const std::string& group, SystemLimits& limits) {
  Lower(limits.cores, Ratio(ReadLimit(group + "/cpu.max"), ReadLimit(group + "/cpu.max", 1)));
  Lower(limits.cores,
        Ratio(ReadLimit(group + "/cpu.cfs_quota_us"), ReadLimit(group + "/cpu.cfs_period_us")));
  Lower(limits.memory_bytes, ReadLimit(group + "/memory.max"));
  Lower(limits.memory_bytes, ReadLimit(group + "/memory.limit_in_bytes"));
}

}  // namespace

SystemLimits ReadSystemLimits(const std::string& root) {
  SystemLimits limits;
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is id:controllers:path. Version 2 names no controllers, and so has no folder for
  // them.
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    // A container may see its own group at the top, under whatever path.
    std::string group = absl::StrCat(root, "/sys/fs/cgroup/", fields[1]);
    for (const std::string_view part : absl::StrSplit(fields[2], '/')) {
      absl::StrAppend(&group, "/", part);
      ReadGroup(group, limits);
    }
  }
  return limits;
}

std::optional<MemoryUse> ReadMemoryUse(int64_t reserved, const std::string& root) {
  const int64_t machine = ReadBytes(root + "/proc/meminfo", "MemTotal:");
  if (machine == 0) return std::nullopt;
  const int64_t limit = std::min(machine, ReadSystemLimits(root).memory_bytes.value_or(machine));
  const int64_t held = std::max(reserved, ReadBytes(root + "/proc/self/status", "RssAnon:"));
  return MemoryUse{limit, held, limit + ReadBytes(root + "/proc/meminfo", "SwapFree:") - held,
                   limit < machine};
}

absl::Status CheckFitsInMemory(int64_t bytes, int64_t reserved, const std::string& root) {
  const std::optional<MemoryUse> use = ReadMemoryUse(reserved, root);
  if (!use || bytes <= use->free) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "out of memory for ", bytes >> 20, " MiB: the ", use->is_container ? "container" : "machine",
      " has ", use->limit >> 20, " MiB, of which this process holds ", use->held >> 20));
}

}  // namespace belfry::internal
