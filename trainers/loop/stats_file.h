// Reading back a run's stats.jsonl, which may have been through a crash or an editor.
#ifndef BELFRY_TRAINERS_LOOP_STATS_FILE_H_
#define BELFRY_TRAINERS_LOOP_STATS_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace belfry::internal {

// Without what a crash leaves: a last record that is cut short, and lines with a hole of zeros.
absl::StatusOr<std::vector<std::string>> ReadStatsLines(const std::filesystem::path& path);

// Leaves the file, if there is one, as UTF-8 that can be appended to.
absl::Status DropStatsAfter(int64_t step, const std::filesystem::path& path);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_STATS_FILE_H_
