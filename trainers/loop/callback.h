// The interface for doing something while training goes on, and what it can ask of the loop.
#ifndef BELFRY_TRAINERS_LOOP_CALLBACK_H_
#define BELFRY_TRAINERS_LOOP_CALLBACK_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/trainers/trainer.h"

namespace belfry {

// Over a stretch of steps, callbacks included.
struct Throughput {
  double samples_per_second = 0;
  double seconds_left = 0;
  double input_share = 0;  // Of the time, spent waiting for batches.

  bool is_input_bound() const { return input_share >= 0.2; }
};

class Callback;

class TrainLoop {
 public:
  virtual Trainer& trainer() = 0;
  // Where the run's folder is now: it may be moved while the run goes on.
  virtual std::filesystem::path folder() const = 0;
  // In a cluster every process runs the callbacks, but only the chief has the folder and monitors.
  virtual bool is_chief() const = 0;

  // The number of the step at hand, from 1. Before the first, that of the steps already done.
  virtual int64_t step() const = 0;
  virtual int64_t last_step() const = 0;
  virtual int64_t steps_per_epoch() const = 0;
  // The epoch of that step, from 1.
  int64_t epoch() const { return (step() + steps_per_epoch() - 1) / steps_per_epoch(); }
  // Whether the monitors get this step's losses in any case.
  virtual bool is_logged_step() const = 0;
  virtual Throughput throughput() const = 0;

  // From BeforeStep: has the step compute `value`. Gives its index in trainer().fetched().
  virtual size_t Fetch(const Output& value) = 0;

  // From BeforeTrain: a number that checkpoints keep. It lives as long as the loop.
  virtual double& Remember(std::string_view name, double initial) = 0;
  // The same, but it is also a metric, and is logged along with the losses unless it is NaN.
  virtual double& Gauge(std::string_view name) = 0;

  // For the monitors. A scalar is also a metric until the step ends.
  virtual void PutScalar(std::string_view name, double value, bool printed = true) = 0;
  virtual void PutImage(std::string_view name, Tensor pixels) = 0;  // u8[height, width, channels]
  virtual void PutHistogram(std::string_view name, Tensor values) = 0;
  // A loss, a gauge, or a scalar that an earlier callback put in this step. A loss is that of its
  // objective's latest run, and NaN before the first and from the objective's `end_step` on.
  virtual absl::StatusOr<double> Metric(std::string_view name) const = 0;

  // These take effect once all callbacks are done with the step.
  virtual void SaveCheckpoint() = 0;
  virtual void SaveAsBest() = 0;
  virtual void Stop() = 0;

  // Whether a signal is ending the run, so that AfterTrain should be quick.
  virtual bool is_interrupted() const = 0;
  // For a trigger that takes long, to call often: Cancelled once a signal has come. A trigger that
  // returns this is made again when the run resumes, with those after it. All processes must call.
  virtual absl::Status CheckForSignal() = 0;

  // From AfterStep: triggers `callback`, in such a way that a resumed run can make up for it.
  virtual absl::Status Trigger(Callback& callback) = 0;

 protected:
  ~TrainLoop() = default;
};

// The hooks run in this order, each for all callbacks in turn. An error has the run save and
// stop, and no further hook is called.
class Callback {
 public:
  virtual ~Callback() = default;

  // The only hook that may add to the graph, which is the current one. May throw GraphError.
  virtual absl::Status SetupGraph(TrainLoop&) { return absl::OkStatus(); }
  // Variables have been restored by now.
  virtual absl::Status BeforeTrain(TrainLoop&) { return absl::OkStatus(); }
  // Also when a run resumes in the middle of an epoch.
  virtual absl::Status BeforeEpoch(TrainLoop&) { return absl::OkStatus(); }
  virtual absl::Status BeforeStep(TrainLoop&) { return absl::OkStatus(); }
  virtual absl::Status AfterStep(TrainLoop&) { return absl::OkStatus(); }
  virtual absl::Status AfterEpoch(TrainLoop&) { return absl::OkStatus(); }
  // The callback's periodic work: after each epoch, or as EverySteps and EveryEpochs say.
  virtual absl::Status Trigger(TrainLoop&) { return absl::OkStatus(); }
  // The last checkpoint has been written, so that where a run pauses cannot change its course.
  virtual absl::Status AfterTrain(TrainLoop&) { return absl::OkStatus(); }
};

using CallbackPtr = std::shared_ptr<Callback>;
using Callbacks = std::vector<CallbackPtr>;

}  // namespace belfry

#endif  // BELFRY_TRAINERS_LOOP_CALLBACK_H_
