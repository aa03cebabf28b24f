#include "belfry/trainers/loop/rate_control.h"

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/trainers/trainer_parts.h"
#include "belfry/trainers/updates.h"

namespace belfry::internal {

absl::StatusOr<RateControl> RateControl::Of(Trainer& trainer, std::string_view objective) {
  BELFRY_ASSIGN_OR_RETURN(const TrainerParts parts, ReadTrainer(trainer.graph()));
  for (size_t i = 0; i < parts.objectives.size(); ++i) {
    if (parts.objectives[i].name != objective) continue;
    const ObjectiveNodes& nodes = parts.nodes.objectives[i];
    return RateControl(trainer, objective, nodes.rate_override, parts.nodes.global_step);
  }
  return Invalid("there is no objective ", Quoted(objective));
}

absl::StatusOr<double> RateControl::Rate() const { return trainer_->learning_rate(objective_); }

absl::StatusOr<double> RateControl::RateWith(const Variable& variable, double value) const {
  BELFRY_ASSIGN_OR_RETURN(const Tensor kept, trainer_->session().Get(variable));
  BELFRY_RETURN_IF_ERROR(
      trainer_->session().Set(variable, Tensor::Scalar(value, variable.dtype())));
  absl::StatusOr<double> rate = Rate();
  BELFRY_RETURN_IF_ERROR(trainer_->session().Set(variable, kept));
  return rate;
}

absl::StatusOr<double> RateControl::ScheduledRate() const {
  return RateWith(override_, kNoOverride);
}

absl::StatusOr<bool> RateControl::IsRising() const {
  BELFRY_ASSIGN_OR_RETURN(const Tensor step, trainer_->session().Get(step_));
  if (step.At(0) == 0) return false;
  BELFRY_ASSIGN_OR_RETURN(const double before, RateWith(step_, step.At(0) - 1));
  BELFRY_ASSIGN_OR_RETURN(const double now, Rate());
  return now > before;
}

absl::StatusOr<bool> RateControl::IsOverridden() const {
  BELFRY_ASSIGN_OR_RETURN(const Tensor value, trainer_->session().Get(override_));
  return value.At(0) != kNoOverride;
}

absl::Status RateControl::DropOverride() const {
  return trainer_->session().Set(override_, Tensor::Scalar(kNoOverride, kF64));
}

absl::Status RateControl::Scale(double factor) const {
  BELFRY_ASSIGN_OR_RETURN(const double before, Rate());
  BELFRY_ASSIGN_OR_RETURN(const Tensor value, trainer_->session().Get(override_));
  const double scaled = factor == 0 ? 0 : value.At(0) * factor;
  BELFRY_RETURN_IF_ERROR(trainer_->session().Set(override_, Tensor::Scalar(scaled, kF64)));
  BELFRY_ASSIGN_OR_RETURN(const double after, Rate());
  if (after != before) return absl::OkStatus();
  // A graph that 1.0.0 stored knows no factor.
  return trainer_->session().Set(override_, Tensor::Scalar(before * factor, kF64));
}

}  // namespace belfry::internal
