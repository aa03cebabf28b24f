// What only Belfry itself needs of checkpoint.h.
#ifndef BELFRY_TRAINERS_LOOP_CHECKPOINT_INTERNAL_H_
#define BELFRY_TRAINERS_LOOP_CHECKPOINT_INTERNAL_H_

#include "belfry/trainers/loop/checkpoint.h"

namespace belfry::internal {

// The metadata key that marks a checkpoint. Its value is the format's version.
inline constexpr char kCheckpointKey[] = "belfry_checkpoint";

bool AllFinite(const Tensor& tensor);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_CHECKPOINT_INTERNAL_H_
