// report.html, from what a run's folder holds.
#ifndef BELFRY_JOBS_RUN_REPORT_H_
#define BELFRY_JOBS_RUN_REPORT_H_

#include <filesystem>
#include <vector>

#include "absl/status/status.h"
#include "belfry/trainers/loop/monitors.h"

namespace belfry::internal {

// A run may be going on: a line of stats.jsonl that is not whole is passed over.
absl::Status WriteReport(const std::vector<std::filesystem::path>& runs,
                         const std::filesystem::path& out);

// Writes the run's own. A failure is only logged.
void UpdateReport(const std::filesystem::path& run);

// Does so every ten seconds, or as seldom as keeps it to 1% of the time. It goes after the monitor
// of stats.jsonl.
MonitorPtr ReportUpdater();

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_RUN_REPORT_H_
