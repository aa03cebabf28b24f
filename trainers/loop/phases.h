// Which objectives take part in a step. Steps are numbered as in TrainLoop, from 1.
#ifndef BELFRY_TRAINERS_LOOP_PHASES_H_
#define BELFRY_TRAINERS_LOOP_PHASES_H_

#include <cstdint>

#include "belfry/trainers/objective.h"

namespace belfry::internal {

// Whether its phase has begun and not ended.
inline bool IsActive(const Objective& objective, int64_t step) {
  return step > objective.optimization.first_step && step <= objective.optimization.end_step;
}

inline bool RunsIn(const Objective& objective, int64_t step) {
  const Optimization& o = objective.optimization;
  return IsActive(objective, step) && (step - 1) % o.period == o.phase;
}

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_PHASES_H_
