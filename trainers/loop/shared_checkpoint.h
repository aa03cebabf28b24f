// Resuming without a shared file system.
#ifndef BELFRY_TRAINERS_LOOP_SHARED_CHECKPOINT_H_
#define BELFRY_TRAINERS_LOOP_SHARED_CHECKPOINT_H_

#include <optional>

#include "belfry/runtime/cluster/cluster.h"
#include "belfry/trainers/loop/checkpoint.h"

namespace belfry::internal {

// Gives every process the chief's checkpoint, or its lack of one.
absl::Status ShareCheckpoint(const Cluster& cluster, std::optional<Checkpoint>& checkpoint);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_SHARED_CHECKPOINT_H_
