// Learning rates as functions of the global step. They are part of the graph, so a change of rate
// needs no new plan, and a resumed run needs no state for it.
#ifndef BELFRY_TRAINERS_LEARNING_RATE_H_
#define BELFRY_TRAINERS_LEARNING_RATE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "belfry/graph/builder.h"

namespace belfry {

class LearningRate {
 public:
  // Builds the rate from the number of steps done, both f64 scalars.
  using Schedule = std::function<Output(Output step)>;

  LearningRate(double constant, Location location = Location::current());
  // A float scalar of the graph, such as a placeholder for Trainer::SetFeed().
  LearningRate(const Output& rate) : schedule_([rate](const Output& /*step*/) { return rate; }) {}
  explicit LearningRate(Schedule schedule, std::optional<int64_t> ends_at = std::nullopt)
      : schedule_(std::move(schedule)), ends_at_(ends_at) {}

  Output At(const Output& step) const { return schedule_(step); }
  // The step at which a decay arrives at 0, past which Train() refuses to go.
  std::optional<int64_t> ends_at() const { return ends_at_; }

 private:
  Schedule schedule_;
  std::optional<int64_t> ends_at_;
};

// `initial`, and from each {step, rate} on that rate. The steps must rise.
LearningRate PiecewiseRate(double initial, std::vector<std::pair<int64_t, double>> changes,
                           Location location = Location::current());

// Rises in equal parts to `peak` over the first `warmup_steps`, falls to `end` at the step `steps`,
// and stays there. A run cannot go on past an `end` of 0.
struct Decay {
  double peak = 0;
  int64_t steps = 0;
  double end = 0;
  int64_t warmup_steps = 0;
  int64_t flat_steps = 0;  // It stays at the peak until this step.
};

LearningRate PolynomialRate(Decay decay, double power = 1, Location location = Location::current());
LearningRate CosineRate(Decay decay, Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_TRAINERS_LEARNING_RATE_H_
