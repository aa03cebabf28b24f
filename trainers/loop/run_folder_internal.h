// What only Belfry itself needs of run_folder.h.
#ifndef BELFRY_TRAINERS_LOOP_RUN_FOLDER_INTERNAL_H_
#define BELFRY_TRAINERS_LOOP_RUN_FOLDER_INTERNAL_H_

#include "belfry/trainers/loop/run_folder.h"

namespace belfry::internal {

inline constexpr char kBestName[] = "best.safetensors";

// Renames a file that would be overwritten to <stem>-earlier-<number><extension>, and gives that.
absl::StatusOr<std::filesystem::path> SetAside(const std::filesystem::path& file);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_RUN_FOLDER_INTERNAL_H_
