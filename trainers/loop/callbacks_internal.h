// What only Belfry itself needs of callbacks.h.
#ifndef BELFRY_TRAINERS_LOOP_CALLBACKS_INTERNAL_H_
#define BELFRY_TRAINERS_LOOP_CALLBACKS_INTERNAL_H_

#include "belfry/trainers/loop/callbacks.h"

namespace belfry::internal {

// Fails unless Evaluate can take these tensors.
absl::Status CheckMetrics(const Inference& inference, const std::vector<std::string>& names);

void LogChange(const Hyperparameter& parameter, double value, int64_t steps_done);

// Looks at the model at each trigger, and at the end unless it has just looked.
class Inspection : public Callback {
 public:
  absl::Status Trigger(TrainLoop& loop) final {
    latest_step_ = loop.step();
    return Look(loop);
  }
  absl::Status AfterTrain(TrainLoop& loop) final {
    return loop.is_interrupted() || latest_step_ == loop.step() ? absl::OkStatus() : Trigger(loop);
  }

 private:
  virtual absl::Status Look(TrainLoop& loop) = 0;

  int64_t latest_step_ = -1;
};

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_CALLBACKS_INTERNAL_H_
