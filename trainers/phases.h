// Which objectives take part in a step. Steps are numbered as in TrainLoop, from 1.
#ifndef BELFRY_TRAINERS_PHASES_H_
#define BELFRY_TRAINERS_PHASES_H_

#include <algorithm>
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

// Since the objective's last update, once `step` steps are done. A run that leaves none updates.
inline int64_t AccumulatedRuns(const Optimization& o, int64_t step) {
  const auto runs_before = [&](int64_t end) { return (end - o.phase + o.period - 1) / o.period; };
  const int64_t end = std::max(std::min(step, o.end_step), o.first_step);
  return (runs_before(end) - runs_before(o.first_step)) % o.accumulate;
}

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_PHASES_H_
