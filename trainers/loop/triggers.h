// What the loop and the command line know of when callbacks are triggered.
#ifndef BELFRY_TRAINERS_LOOP_TRIGGERS_H_
#define BELFRY_TRAINERS_LOOP_TRIGGERS_H_

#include <cstdint>

#include "belfry/trainers/loop/callback.h"

namespace belfry::internal {

// Whether the step ends an epoch whose pictures and histograms are worth keeping. That is every
// epoch of 256 steps or more. Shorter ones thin out as the run goes on, to a gap of an eighth of
// the steps so far or 256, whichever is less.
bool EndsShownEpoch(int64_t step, int64_t steps_per_epoch);
CallbackPtr EveryShownEpoch(CallbackPtr callback);

// Makes the triggers that the callback's AfterStep would make in this step, and nothing else.
absl::Status TriggerByStep(Callback& callback, TrainLoop& loop);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_TRIGGERS_H_
