// The hyperparameters that callbacks can set, and setting one at given steps.
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/trainers/loop/callbacks_internal.h"
#include "belfry/trainers/loop/rate_control.h"

namespace belfry {
namespace {

class Scheduled final : public Callback {
 public:
  Scheduled(Hyperparameter parameter, std::vector<std::pair<int64_t, double>> changes)
      : parameter_(std::move(parameter)), changes_(std::move(changes)) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    return parameter_.get(loop.trainer()).status();
  }
  absl::Status BeforeStep(TrainLoop& loop) override {
    for (const auto& [step, value] : changes_) {
      if (step != loop.step() - 1) continue;
      BELFRY_RETURN_IF_ERROR(parameter_.set(loop.trainer(), value));
      internal::LogChange(parameter_, value, step);
    }
    return absl::OkStatus();
  }

 private:
  Hyperparameter parameter_;
  std::vector<std::pair<int64_t, double>> changes_;
};

absl::StatusOr<Variable> FindScalar(const Trainer& trainer, const std::string& name) {
  BELFRY_ASSIGN_OR_RETURN(const Variable variable, trainer.graph().FindVariable(name));
  if (variable.shape().rank() == 0) return variable;
  return Invalid("the hyperparameter ", internal::Quoted(name), " must be a scalar, but is ",
                 variable.type());
}

}  // namespace

Hyperparameter LearningRateOf(const std::string& objective) {
  return {objective + "/learning_rate",
          [objective](Trainer& trainer) { return trainer.learning_rate(objective); },
          [objective](Trainer& trainer, double rate) {
            return trainer.SetLearningRate(objective, rate);
          },
          [objective](Trainer& trainer, double factor) -> absl::Status {
            BELFRY_ASSIGN_OR_RETURN(const auto rate, internal::RateControl::Of(trainer, objective));
            return rate.Scale(factor);
          },
          [objective](Trainer& trainer) -> absl::StatusOr<bool> {
            BELFRY_ASSIGN_OR_RETURN(const auto rate, internal::RateControl::Of(trainer, objective));
            return rate.IsRising();
          }};
}

Hyperparameter VariableNamed(const std::string& name) {
  return {name,
          [name](Trainer& trainer) -> absl::StatusOr<double> {
            BELFRY_ASSIGN_OR_RETURN(const Variable variable, FindScalar(trainer, name));
            BELFRY_ASSIGN_OR_RETURN(const Tensor value, trainer.session().Get(variable));
            return value.At(0);
          },
          [name](Trainer& trainer, double value) -> absl::Status {
            BELFRY_ASSIGN_OR_RETURN(const Variable variable, FindScalar(trainer, name));
            return trainer.session().Set(variable, Tensor::Scalar(value, variable.dtype()));
          }};
}

CallbackPtr ScheduledSetter(Hyperparameter parameter,
                            std::vector<std::pair<int64_t, double>> changes) {
  return std::make_shared<Scheduled>(std::move(parameter), std::move(changes));
}

void internal::LogChange(const Hyperparameter& parameter, double value, int64_t steps_done) {
  Log(absl::StrCat("After step ", steps_done, ", ", parameter.name, " is ", value, "."));
}

}  // namespace belfry
