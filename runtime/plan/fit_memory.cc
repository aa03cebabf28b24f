// An arena has gaps, and holds more than Recompute() counts. So that is tried with ever smaller
// budgets until the real arena fits. The budgets do not depend on the limit, so the least size that
// a refusal names will do.
#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/runtime/plan/passes.h"
#include "belfry/runtime/plan/recompute.h"

namespace belfry::internal {
namespace {

constexpr double kMib = 1 << 20;
constexpr double kShrink = 0.94;
constexpr int kAttempts = 60;
constexpr double kUsableShare = 0.95;               // Of a full device. Libraries need some too.
constexpr int64_t kSurelyFree = int64_t{16} << 20;  // Of the host's memory.

std::string Mib(int64_t bytes) {
  return absl::StrFormat("%.1f MiB", std::ceil(bytes / kMib * 10) / 10);
}

// The plan's own sizes where those fit. The arenas in host memory shrink alike.
std::vector<int64_t> WhatDevicesHold(const Plan& plan, const DeviceSet& devices) {
  std::vector<int64_t> sizes = plan.arena_bytes;
  std::map<int, std::vector<int>> sharers;
  for (int device = 0; device < devices.size(); ++device)
    sharers[devices.OnHost(device) ? kHost : device].push_back(device);
  for (const auto& [memory, group] : sharers) {
    int64_t needed = 0;
    int64_t held = 0;
    for (const int device : group) {
      needed += sizes[device];
      held += devices.arena_bytes(device);
    }
    if (needed <= held + (memory == kHost ? kSurelyFree : 0)) continue;
    const std::optional<int64_t> free = devices.device(group[0]).FreeBytes();
    if (!free || needed <= held + *free) continue;
    const double share =
        kUsableShare * static_cast<double>(held + *free) / static_cast<double>(needed);
    for (const int device : group) {
      if (sizes[device] > kSurelyFree || memory != kHost)
        sizes[device] = std::llround(share * static_cast<double>(sizes[device]));
    }
  }
  return sizes;
}

// Leaves the plan as it is unless all its arenas then fit. Gives the least size of each.
std::vector<int64_t> Shrink(Plan& plan, const DeviceSet& devices,
                            const std::vector<int64_t>& limits) {
  std::vector<int64_t> least = plan.arena_bytes;
  std::vector<int64_t> budgets(limits.size(), INT64_MAX);
  std::vector<double> further_work(limits.size());
  for (int attempt = 0; attempt <= kAttempts; ++attempt) {
    bool goes_on = false;
    for (size_t device = 0; device < limits.size(); ++device) {
      if (least[device] <= limits[device] || further_work[device] >= kMostFurtherWork) continue;
      budgets[device] =
          std::llround(std::pow(kShrink, attempt) * static_cast<double>(plan.arena_bytes[device]));
      goes_on = true;
    }
    if (!goes_on) break;
    Recomputed trial = Recompute(plan, budgets);
    PlanMemory(trial.plan, devices.size(), MemoryReuse::kTight);
    further_work = trial.further_work;
    std::ranges::transform(least, trial.plan.arena_bytes, least.begin(), std::ranges::min);
    if (!std::ranges::equal(trial.plan.arena_bytes, limits, std::less_equal())) continue;

    const auto worst =
        static_cast<int>(std::ranges::max_element(further_work) - further_work.begin());
    if (further_work[worst] > 0)
      Log(absl::StrFormat(
          "To need %s on %s, and not %s, a run computes some values again: about %.0f%% more work.",
          Mib(trial.plan.arena_bytes[worst]), devices.name(worst).ToString(),
          Mib(plan.arena_bytes[worst]), std::ceil(100 * further_work[worst])));
    plan.values = std::move(trial.plan.values);
    plan.steps = std::move(trial.plan.steps);
    plan.arena_bytes = std::move(trial.plan.arena_bytes);
    break;
  }
  return least;
}

}  // namespace

absl::Status FitMemory(Plan& plan, const DeviceSet& devices, double limit_mib) {
  if (!(limit_mib >= 0)) return Invalid("memory_mib must be 0 or more, not ", limit_mib);
  std::vector<int64_t> limits = WhatDevicesHold(plan, devices);
  const int64_t asked = limit_mib > 0 ? std::llround(std::min(limit_mib, 1e12) * kMib) : INT64_MAX;
  for (int64_t& limit : limits) limit = std::min(limit, asked);
  if (limits == plan.arena_bytes) return absl::OkStatus();

  const std::vector<int64_t> least = Shrink(plan, devices, limits);
  int worst = kNone;
  for (int device = 0; device < devices.size(); ++device) {
    if (least[device] > limits[device] && (worst == kNone || least[device] > least[worst]))
      worst = device;
  }
  if (worst == kNone) return absl::OkStatus();
  const std::string need = absl::StrCat("a run needs at least ", Mib(least[worst]), " on ",
                                        devices.name(worst), ", even if it computes values again");
  if (least[worst] > asked) {
    return absl::ResourceExhaustedError(
        absl::StrCat(need, "; raise memory_mib from ", limit_mib, ", or take smaller batches"));
  }
  // Whether it fits after all shows when the arena is allocated.
  Log(absl::StrCat("Warning: ", need, "."));
  return absl::OkStatus();
}

}  // namespace belfry::internal
