// The keys that say where and how the towers run.
#ifndef BELFRY_JOBS_TOWER_KEYS_H_
#define BELFRY_JOBS_TOWER_KEYS_H_

#include "belfry/config/config.h"
#include "belfry/trainers/trainer.h"

namespace belfry::internal {

struct TowerDefaults {
  int64_t batch_size = 0;
  int64_t towers = 0;            // Of a stored graph.
  absl::StatusOr<int> gpus = 0;  // Of the whole job. An error counts only if no devices are named.
  const Cluster* cluster = nullptr;
  InputSpecs inputs;
};

// The cards that the job's processes can take in equal shares. All of them call it.
absl::StatusOr<int> CountGpusOfJob(const Cluster* cluster);

TrainerOptions ReadTowerKeys(const Config& top, const TowerDefaults& defaults);

// As in "gpu:0, gpu:1, in float32 with TF32 for convolutions".
std::string DescribeDevices(const TrainerOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_TOWER_KEYS_H_
