// Trains as a case says, through the public API.
#ifndef BELFRY_TESTS_REFERENCE_REPLAYER_H_
#define BELFRY_TESTS_REFERENCE_REPLAYER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "belfry/tests/reference/case.h"
#include "belfry/trainers/models.h"

namespace belfry::replay {

// A case's model with its trainer.
class Replayer {
 public:
  // Throws GraphError if the sizes make no model.
  explicit Replayer(const Settings& settings, const SessionOptions& session = {});

  Trainer& trainer() { return trainer_; }

  // Trains from `start` and gives every variable of the model.
  absl::StatusOr<NamedTensors> Run(const NamedTensors& start, const NamedTensors& batches);

 private:
  absl::Status Load(const NamedTensors& start);
  // Joins the towers' batches, which the trainer splits again.
  absl::Status GlobalBatch(const NamedTensors& batches, int64_t run, Datapoint& batch) const;

  Settings settings_;
  std::unique_ptr<GanModelDesc> gan_;  // One of the two models is null.
  std::unique_ptr<ModelDesc> classifier_;
  Trainer trainer_;
};

absl::StatusOr<NamedTensors> Replay(const Case& recorded, const SessionOptions& session = {});

}  // namespace belfry::replay

#endif  // BELFRY_TESTS_REFERENCE_REPLAYER_H_
