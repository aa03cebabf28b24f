// The callbacks that decide when others work.
#include "belfry/trainers/loop/triggers.h"

#include <algorithm>
#include <bit>

#include "belfry/base/status.h"
#include "belfry/trainers/loop/callbacks.h"

namespace belfry {
namespace {

class PeriodicTrigger final : public Callback {
 public:
  enum class Unit { kSteps, kEpochs, kShownEpochs };

  PeriodicTrigger(int64_t period, Unit unit, CallbackPtr inner)
      : period_(period), unit_(unit), inner_(std::move(inner)) {}

  absl::Status SetupGraph(TrainLoop& loop) override {
    if (period_ < 1) return Invalid("a trigger's period must be at least 1, not ", period_);
    if (inner_ == nullptr) return Invalid("a periodic trigger has no callback");
    return inner_->SetupGraph(loop);
  }
  absl::Status BeforeTrain(TrainLoop& loop) override { return inner_->BeforeTrain(loop); }
  absl::Status BeforeEpoch(TrainLoop& loop) override { return inner_->BeforeEpoch(loop); }
  absl::Status BeforeStep(TrainLoop& loop) override { return inner_->BeforeStep(loop); }
  absl::Status AfterStep(TrainLoop& loop) override {
    BELFRY_RETURN_IF_ERROR(inner_->AfterStep(loop));
    return TriggerIfStepIsDue(loop);
  }
  absl::Status AfterEpoch(TrainLoop& loop) override { return inner_->AfterEpoch(loop); }
  absl::Status Trigger(TrainLoop& loop) override {
    const bool due = unit_ == Unit::kShownEpochs
                         ? internal::EndsShownEpoch(loop.step(), loop.steps_per_epoch())
                         : unit_ == Unit::kEpochs && loop.epoch() % period_ == 0;
    return due ? inner_->Trigger(loop) : absl::OkStatus();
  }
  absl::Status AfterTrain(TrainLoop& loop) override { return inner_->AfterTrain(loop); }

  absl::Status TriggerByStep(TrainLoop& loop) {
    BELFRY_RETURN_IF_ERROR(internal::TriggerByStep(*inner_, loop));
    return TriggerIfStepIsDue(loop);
  }

 private:
  absl::Status TriggerIfStepIsDue(TrainLoop& loop) {
    const bool due = unit_ == Unit::kSteps && loop.step() % period_ == 0;
    return due ? loop.Trigger(*inner_) : absl::OkStatus();
  }

  int64_t period_;
  Unit unit_;
  CallbackPtr inner_;
};

class Action final : public Callback {
 public:
  explicit Action(std::function<absl::Status(TrainLoop&)> action) : action_(std::move(action)) {}

  absl::Status Trigger(TrainLoop& loop) override { return action_(loop); }

 private:
  std::function<absl::Status(TrainLoop&)> action_;
};

}  // namespace

bool internal::EndsShownEpoch(int64_t step, int64_t steps_per_epoch) {
  const int64_t gap = std::min<int64_t>(step / 8, 256);
  const int64_t epochs = std::bit_ceil<uint64_t>((gap + steps_per_epoch - 1) / steps_per_epoch);
  return step % (epochs * steps_per_epoch) == 0;
}

CallbackPtr internal::EveryShownEpoch(CallbackPtr callback) {
  return std::make_shared<PeriodicTrigger>(1, PeriodicTrigger::Unit::kShownEpochs,
                                           std::move(callback));
}

absl::Status internal::TriggerByStep(Callback& callback, TrainLoop& loop) {
  auto* const periodic = dynamic_cast<PeriodicTrigger*>(&callback);
  return periodic != nullptr ? periodic->TriggerByStep(loop) : absl::OkStatus();
}

CallbackPtr EverySteps(int64_t steps, CallbackPtr callback) {
  return std::make_shared<PeriodicTrigger>(steps, PeriodicTrigger::Unit::kSteps,
                                           std::move(callback));
}

CallbackPtr EveryEpochs(int64_t epochs, CallbackPtr callback) {
  return std::make_shared<PeriodicTrigger>(epochs, PeriodicTrigger::Unit::kEpochs,
                                           std::move(callback));
}

CallbackPtr OnTrigger(std::function<absl::Status(TrainLoop&)> action) {
  return std::make_shared<Action>(std::move(action));
}

CallbackPtr ModelSaver() {
  return OnTrigger([](TrainLoop& loop) {
    loop.SaveCheckpoint();
    return absl::OkStatus();
  });
}

}  // namespace belfry
