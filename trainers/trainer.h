// One trainer, composed of three choices: how towers hold variables (Replication), how their costs
// or gradients are combined (Aggregation), and when objectives run (Schedule). Any combination
// works. trainers/models.h has the usual ones under tensorpack's names.
#ifndef BELFRY_TRAINERS_TRAINER_H_
#define BELFRY_TRAINERS_TRAINER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "belfry/layers/adaptive_augmentation.h"
#include "belfry/runtime/session.h"
#include "belfry/trainers/inference.h"
#include "belfry/trainers/objective.h"
#include "belfry/trainers/tower.h"
#include "belfry/trainers/train_step.h"

namespace belfry {

// A tower counts by its share of the batch, which is 1/N if the batch divides evenly.
enum class Aggregation {
  kAverageCosts,      // Differentiates the mean of the towers' costs.
  kAverageGradients,  // Differentiates each tower's cost.
  kAsync,             // Applies each tower's share of the gradient as an update of its own.
};

enum class Schedule {
  kSimultaneous,  // One run a step: all gradients see the weights from before it.
  kAlternating,   // One run for each objective, in their order, each on a fresh batch.
};

struct TrainerOptions {
  DeviceList devices = {Cpu(0)};  // One for each tower.
  // With a cluster it is always kCopied, which gives the same bits and sends the least.
  Replication replication = Replication::kShared;
  Aggregation aggregation = Aggregation::kAverageCosts;
  Schedule schedule = Schedule::kSimultaneous;
  SessionOptions session;
  // Of the global batches, if it is known. Where it leaves a tower a single sample, batch norm
  // takes those of all towers together.
  int64_t batch_size = 0;
  // A regular expression. The variables that it matches get no gradient, decay or optimizer state,
  // and a batch norm among them keeps its statistics and normalizes by them. It must match one.
  std::string freeze;
  // Augments the pictures that a GAN's discriminator sees in training.
  std::optional<AdaOptions> ada;
};

struct Loss {
  std::string name;
  std::optional<double> value;  // From the objective's latest run in this process, if any.
};

struct RowRange {
  int64_t first = 0;
  int64_t count = 0;
};

struct InferenceOptions {
  DeviceList devices;  // The first training tower's by default.
  // Uses the moving average of each weight that has one, and of the statistics that go with it.
  bool averaged_weights = true;
};

// All that a run needs in order to go on, the step and the schedule's phase included, is in the
// session's variables. Random ops are counted by the step.
class Trainer {
 public:
  // Replaces its argument with the next global batch: a tensor for each input, in their order.
  using BatchSource = absl::FunctionRef<absl::Status(Datapoint&)>;
  // Gives the batch that will come next, if it is ready, and otherwise null.
  using BatchPreview = std::function<const Datapoint*()>;

  // Builds the whole training graph, or throws GraphError. `tower` returns a scalar cost for each
  // objective.
  Trainer(TowerFunc tower, std::vector<Objective> objectives, const TrainerOptions& options = {},
          Location location = Location::current());
  // Runs a step that was built by hand in `graph`, over the training towers that `tower` has built
  // there. Throws GraphError.
  Trainer(const Graph& graph, TowerFunc tower, TrainStep step, const SessionOptions& session = {},
          Schedule schedule = Schedule::kSimultaneous, Location location = Location::current());
  // Trains a graph that a trainer built, such as a loaded one. Given `devices`, one for each tower,
  // it first moves the graph there, so no session may be using it.
  static absl::StatusOr<Trainer> FromGraph(const Graph& graph, const DeviceList& devices = {},
                                           const SessionOptions& session = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  const Graph& graph() const;
  Session& session();
  const InputSpecs& inputs() const;
  const std::vector<TowerHandle>& towers() const;
  const std::vector<Objective>& objectives() const;

  // Runs the objectives that are due and advances the variable "global_step". Each run takes a
  // batch and splits it over the towers. `fetches`, such as the main tower's summaries, are
  // computed by the last run. A warm step allocates nothing.
  //
  // A loss or a gradient that is NaN or infinite fails its run, with OutOfRange, before that writes
  // a variable. The message names the op where the value began.
  //
  // With `preview`, the batch after each run's own travels to the GPUs while that run computes.
  absl::Status Step(BatchSource next_batch, std::span<const Output> fetches = {},
                    const BatchPreview& preview = {});
  // With the same batch for each run.
  absl::Status Step(const Datapoint& batch, std::span<const Output> fetches = {});

  // Has the next step compute `values` before all else, on its first batch. That takes a run of its
  // own, which writes nothing, so it cannot change a bit of training.
  void Probe(std::vector<Output> values);
  // Those of the latest probe.
  std::span<const Tensor> probed() const;

  // From now on every step gives `value` to a placeholder that is no tower's input. Checkpoints do
  // not keep it.
  void SetFeed(const Output& placeholder, Tensor value);

  // From now on every global batch has `batch_size` samples, and Step() is given only the rows that
  // this returns: those of this process's towers.
  absl::StatusOr<RowRange> TakeOnlyOwnRows(int64_t batch_size);

  // From now on a batch may give u8 pixels for an f32 input. Each tower's device maps them to
  // [-1, 1], as augment::ToFloat() would, so a quarter of the bytes travel.
  void TakePixelsAsBytes();
  // What Step() would say of the batch's types and size.
  absl::Status CheckBatch(const Datapoint& batch) const;

  // In the global batches of this trainer's steps so far.
  int64_t samples_seen() const;
  // One for each objective, averaged over the towers.
  std::span<const Loss> losses() const;
  // The latest step's `fetches`, until the next step.
  std::span<const Tensor> fetched() const;
  // The number of steps done.
  absl::StatusOr<int64_t> global_step();

  // The rate of the objective's optimizer in the next step.
  absl::StatusOr<double> learning_rate(std::string_view objective);
  // FailedPrecondition if training up to the step `steps` would go on past a decay to the rate 0.
  absl::Status CheckRatesUpTo(int64_t steps);
  // Overrides the optimizer's own rate or schedule from now on, checkpoints included.
  absl::Status SetLearningRate(std::string_view objective, double rate);

  // Adds inference towers over the same variables, or throws GraphError. They are named
  // inference0, inference1, ...; a second set inference1_0, and so on. The result must not outlive
  // the trainer. One made by FromGraph() hands out the graph's sets of such towers instead.
  Inference BuildInference(const InferenceOptions& options = {},
                           Location location = Location::current());

 private:
  class Impl;
  explicit Trainer(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace belfry

#endif  // BELFRY_TRAINERS_TRAINER_H_
