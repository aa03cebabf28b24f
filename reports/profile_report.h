// What `--profile` prints and writes.
#ifndef BELFRY_REPORTS_PROFILE_REPORT_H_
#define BELFRY_REPORTS_PROFILE_REPORT_H_

#include <filesystem>

#include "absl/status/status.h"
#include "belfry/runtime/profile.h"
#include "belfry/trainers/loop/callback.h"

namespace belfry::internal {

// Steps before anything is timed: the first plans, and the next fill the caches.
inline constexpr int kWarmUpSteps = 3;
inline constexpr int kProfiledSteps = 10;

// Logs the time of each op and device in a step, and writes a trace in Chrome's JSON format.
absl::Status ReportProfile(const Profile& profile, int steps, const std::filesystem::path& trace);

// Reports on the first warm steps, with the trace in the run's folder.
CallbackPtr Profiler();

}  // namespace belfry::internal

#endif  // BELFRY_REPORTS_PROFILE_REPORT_H_
