// An objective's learning rate, taken apart into its optimizer's schedule and what overrides that.
#ifndef BELFRY_TRAINERS_LOOP_RATE_CONTROL_H_
#define BELFRY_TRAINERS_LOOP_RATE_CONTROL_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/trainers/trainer.h"

namespace belfry::internal {

// The override is one variable: a rate that replaces the schedule or, if negative, minus a factor
// on the schedule. In a cluster every process must make the same calls.
class RateControl {
 public:
  static absl::StatusOr<RateControl> Of(Trainer& trainer, std::string_view objective);

  // All of these speak of the next step.
  absl::StatusOr<double> Rate() const;
  absl::StatusOr<double> ScheduledRate() const;
  // Whether the rate is above that of the step before, as in a warm-up.
  absl::StatusOr<bool> IsRising() const;

  absl::StatusOr<bool> IsOverridden() const;
  absl::Status DropOverride() const;
  // Multiplies this and all later rates.
  absl::Status Scale(double factor) const;

 private:
  RateControl(Trainer& trainer, std::string_view objective, Variable override, Variable step)
      : trainer_(&trainer), objective_(objective), override_(override), step_(step) {}

  // The rate if `variable` had that value.
  absl::StatusOr<double> RateWith(const Variable& variable, double value) const;

  Trainer* trainer_;
  std::string objective_;
  Variable override_;
  Variable step_;
};

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_RATE_CONTROL_H_
