// A small regression to train, with every kind of state that a checkpoint has to hold.
#ifndef BELFRY_TESTS_TRAINERS_LOOP_RIG_H_
#define BELFRY_TESTS_TRAINERS_LOOP_RIG_H_

#include <string>
#include <vector>

#include "belfry/base/log.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/trainers/loop/callbacks.h"
#include "belfry/trainers/loop/train.h"
#include "belfry/trainers/models.h"

namespace belfry {

// The cost is the mean of "error", which has an entry for each sample.
class Regression final : public ModelDesc {
 public:
  explicit Regression(int64_t hidden = 3) : hidden_(hidden) {}

  InputSpecs Inputs() const override { return {{"x", kF32, {kAny, 2}}, {"y", kF32, {kAny, 1}}}; }
  Output BuildGraph(const TowerInputs& in) const override;

 private:
  int64_t hidden_;
};

// y = x0 - x1, with x0 = the sample's index / 10.
DataFlow RegressionSamples(int count);

// A test with a scratch folder, which keeps what is logged.
class LoopTest : public ::testing::Test {
 protected:
  Trainer NewTrainer(const DeviceList& devices = CpuDevices(2), uint64_t seed = 0) const;

  // Starts or resumes the run `name`, on five batches of four an epoch.
  absl::StatusOr<TrainResult> Run(const std::string& name, Trainer& trainer,
                                  const TrainOptions& options);
  absl::StatusOr<TrainResult> Run(const std::string& name, const TrainOptions& options);

  std::vector<int64_t> Checkpoints(const std::string& name) const {
    return Must(CheckpointSteps(scratch / name));
  }
  // Of each line of stats.jsonl that has `key`.
  std::vector<double> Stats(const std::string& name, const std::string& key) const;

  const Scratch scratch;
  const Regression model;
  DataFlow batches = RegressionSamples(20).Shuffle().Batch(4).Repeat();
  std::string log;

 private:
  LogCapture capture_{[this](std::string_view message) { (log += message) += "\n"; }};
};

CallbackPtr AtStep(int64_t step, const std::function<absl::Status(TrainLoop&)>& action);

bool SameBits(const std::map<std::string, Tensor>& a, const std::map<std::string, Tensor>& b);

}  // namespace belfry

#endif  // BELFRY_TESTS_TRAINERS_LOOP_RIG_H_
