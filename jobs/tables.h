// The optimizers, schedules and augmentors that a configuration can name. A program adds its own
// before it calls Main(). A reader takes its keys from `section`, which makes them valid.
#ifndef BELFRY_JOBS_TABLES_H_
#define BELFRY_JOBS_TABLES_H_

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "belfry/config/config.h"
#include "belfry/data/dataflow.h"
#include "belfry/trainers/optimizer.h"

namespace belfry {

struct OptimizerRequest {
  Config section;  // The objective's.
  LearningRate rate;
  bool is_adversarial = false;  // For a rule that has other defaults in a GAN.
};

// A value of an objective's key "optimizer".
struct OptimizerKind {
  std::string name;
  std::function<OptimizerPtr(const OptimizerRequest&)> read;
  // Whether it reads "weight_decay" itself. Otherwise that is added to the gradients.
  bool decays_weights = false;
};

// A value of an objective's key "decay.kind".
struct ScheduleKind {
  std::string name;
  std::function<LearningRate(const Config& section, double learning_rate)> read;
};

// A section within "data.augment".
struct AugmentorKind {
  std::string name;
  std::function<Augmentor(const Config& section)> read;
};

// Each refuses a name that is taken. They are not thread-safe.
absl::Status RegisterOptimizer(OptimizerKind kind);
absl::Status RegisterSchedule(ScheduleKind kind);
absl::Status RegisterAugmentor(AugmentorKind kind);

}  // namespace belfry

#endif  // BELFRY_JOBS_TABLES_H_
