// The keys that say where and how the towers run.
#ifndef BELFRY_CLI_TOWER_KEYS_H_
#define BELFRY_CLI_TOWER_KEYS_H_

#include "belfry/cli/config.h"
#include "belfry/trainers/trainer.h"

namespace belfry::internal {

struct TowerDefaults {
  int64_t batch_size = 0;
  int64_t towers = 0;  // Of a stored graph.
  int gpus = 0;        // Of the whole job.
  const Cluster* cluster = nullptr;
};

// The cards that the job's processes can take in equal shares. All of them call it.
absl::StatusOr<int> CountGpusOfJob(const Cluster* cluster);

TrainerOptions ReadTowerKeys(const Config& top, const TowerDefaults& defaults);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_TOWER_KEYS_H_
