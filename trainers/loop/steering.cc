// The callbacks that steer a run by its step or by a metric.
#include <algorithm>
#include <cmath>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/trainers/loop/callbacks.h"

namespace belfry {
namespace {

// A metric's best value and the triggers since, both kept in checkpoints.
class Record {
 public:
  explicit Record(Watch watch) : watch_(std::move(watch)) {}

  void Begin(TrainLoop& loop, std::string_view owner) {
    const std::string name = absl::StrCat(owner, "/", watch_.metric);
    best_ = &loop.Remember(name + "/best", watch_.higher_is_better ? -INFINITY : INFINITY);
    stale_ = &loop.Remember(name + "/stale", 0);
  }

  // Whether the metric has improved.
  absl::StatusOr<bool> Observe(const TrainLoop& loop) {
    BELFRY_ASSIGN_OR_RETURN(const double value, loop.Metric(watch_.metric));
    if (std::isnan(value)) return false;
    const bool improved =
        (watch_.higher_is_better ? value - *best_ : *best_ - value) > watch_.min_change;
    if (improved) *best_ = value;
    *stale_ = improved ? 0 : *stale_ + 1;
    return improved;
  }

  bool IsStaleFor(int triggers) const { return *stale_ >= std::max(triggers, 1); }
  void ForgetStaleness() { *stale_ = 0; }
  const std::string& metric() const { return watch_.metric; }
  double best() const { return *best_; }

 private:
  Watch watch_;
  double* best_ = nullptr;
  double* stale_ = nullptr;
};

class Best final : public Callback {
 public:
  explicit Best(Watch watch) : record_(std::move(watch)) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    record_.Begin(loop, "best_saver");
    return absl::OkStatus();
  }
  absl::Status Trigger(TrainLoop& loop) override {
    BELFRY_ASSIGN_OR_RETURN(const bool improved, record_.Observe(loop));
    if (improved) loop.SaveAsBest();
    return absl::OkStatus();
  }

 private:
  Record record_;
};

class EarlyStop final : public Callback {
 public:
  EarlyStop(Watch watch, int patience) : record_(std::move(watch)), patience_(patience) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    record_.Begin(loop, "early_stopping");
    StopIfStale(loop);  // A run that has stopped stays stopped when it is resumed.
    return absl::OkStatus();
  }
  absl::Status Trigger(TrainLoop& loop) override {
    BELFRY_RETURN_IF_ERROR(record_.Observe(loop).status());
    StopIfStale(loop);
    return absl::OkStatus();
  }

 private:
  void StopIfStale(TrainLoop& loop) const {
    if (!record_.IsStaleFor(patience_)) return;
    Log(absl::StrCat("Stopping early: ", record_.metric(), " has not improved on ", record_.best(),
                     " in ", patience_, " checks."));
    loop.Stop();
  }

  Record record_;
  int patience_;
};

absl::Status Change(const Hyperparameter& parameter, double value, TrainLoop& loop,
                    int64_t steps_done) {
  BELFRY_RETURN_IF_ERROR(parameter.set(loop.trainer(), value));
  Log(absl::StrCat("After step ", steps_done, ", ", parameter.name, " is ", value, "."));
  return absl::OkStatus();
}

class Scheduled final : public Callback {
 public:
  Scheduled(Hyperparameter parameter, std::vector<std::pair<int64_t, double>> changes)
      : parameter_(std::move(parameter)), changes_(std::move(changes)) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    return parameter_.get(loop.trainer()).status();
  }
  absl::Status BeforeStep(TrainLoop& loop) override {
    for (const auto& [step, value] : changes_) {
      if (step == loop.step() - 1) BELFRY_RETURN_IF_ERROR(Change(parameter_, value, loop, step));
    }
    return absl::OkStatus();
  }

 private:
  Hyperparameter parameter_;
  std::vector<std::pair<int64_t, double>> changes_;
};

class Plateau final : public Callback {
 public:
  Plateau(Hyperparameter parameter, Watch watch, PlateauOptions options)
      : parameter_(std::move(parameter)), record_(std::move(watch)), options_(options) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    record_.Begin(loop, "plateau/" + parameter_.name);
    return parameter_.get(loop.trainer()).status();
  }
  absl::Status Trigger(TrainLoop& loop) override {
    BELFRY_RETURN_IF_ERROR(record_.Observe(loop).status());
    if (!record_.IsStaleFor(options_.patience)) return absl::OkStatus();
    record_.ForgetStaleness();
    BELFRY_ASSIGN_OR_RETURN(const double now, parameter_.get(loop.trainer()));
    const double next = std::max(now * options_.factor, std::min(now, options_.minimum));
    return next == now ? absl::OkStatus() : Change(parameter_, next, loop, loop.step());
  }

 private:
  Hyperparameter parameter_;
  Record record_;
  PlateauOptions options_;
};

absl::StatusOr<Variable> FindScalar(const Trainer& trainer, const std::string& name) {
  BELFRY_ASSIGN_OR_RETURN(const Variable variable, trainer.graph().FindVariable(name));
  if (variable.shape().rank() == 0) return variable;
  return Invalid("the hyperparameter ", internal::Quoted(name), " must be a scalar, but is ",
                 variable.type());
}

}  // namespace

CallbackPtr BestSaver(Watch watch) { return std::make_shared<Best>(std::move(watch)); }

CallbackPtr EarlyStopping(Watch watch, int patience) {
  return std::make_shared<EarlyStop>(std::move(watch), patience);
}

Hyperparameter LearningRateOf(const std::string& objective) {
  return {objective + "/learning_rate",
          [objective](Trainer& trainer) { return trainer.learning_rate(objective); },
          [objective](Trainer& trainer, double rate) {
            return trainer.SetLearningRate(objective, rate);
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

CallbackPtr PlateauSetter(Hyperparameter parameter, Watch watch, PlateauOptions options) {
  return std::make_shared<Plateau>(std::move(parameter), std::move(watch), options);
}

}  // namespace belfry
