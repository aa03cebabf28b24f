// The usual callbacks. One that watches a metric goes after the one that puts it.
#ifndef BELFRY_TRAINERS_LOOP_CALLBACKS_H_
#define BELFRY_TRAINERS_LOOP_CALLBACKS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "belfry/data/dataflow.h"
#include "belfry/trainers/loop/callback.h"

namespace belfry {

// When to trigger. The other hooks of `callback` run as usual.
CallbackPtr EverySteps(int64_t steps, CallbackPtr callback);
CallbackPtr EveryEpochs(int64_t epochs, CallbackPtr callback);

CallbackPtr OnTrigger(std::function<absl::Status(TrainLoop&)> action);

// A metric to follow from trigger to trigger. A trigger at which it is NaN does not count.
struct Watch {
  std::string metric;
  // May be left out for a loss, and for a usual name such as accuracy, psnr or top1_error.
  std::optional<bool> higher_is_better;
  double min_change = 0;  // An improvement is by more than this.
};

// Saves checkpoint-<step>.safetensors.
CallbackPtr ModelSaver();
// Saves best.safetensors on each improvement, that of the last step too. It never replaces a file
// that scored better, and renames one that was scored otherwise.
CallbackPtr BestSaver(Watch watch);
// Stops after `patience` triggers in a row without an improvement.
CallbackPtr EarlyStopping(Watch watch, int patience);

struct Hyperparameter {
  std::string name;
  std::function<absl::StatusOr<double>(Trainer&)> get;
  std::function<absl::Status(Trainer&, double)> set;
  // Only for one with a schedule of its own: multiplies that, and tells whether it is on the rise.
  std::function<absl::Status(Trainer&, double)> scale;
  std::function<absl::StatusOr<bool>(Trainer&)> is_rising;
};

// Setting it overrides the optimizer's own schedule.
Hyperparameter LearningRateOf(const std::string& objective);
// A scalar variable of the model.
Hyperparameter VariableNamed(const std::string& name);

// Sets each {step, value} once that many steps are done.
CallbackPtr ScheduledSetter(Hyperparameter parameter,
                            std::vector<std::pair<int64_t, double>> changes);

struct PlateauOptions {
  int patience = 3;
  double factor = 0.5;
  double minimum = 0;
};
// Scales the parameter after `patience` triggers in a row without an improvement. A rate keeps its
// schedule, so scaled, and the triggers in its warm-up do not count.
CallbackPtr PlateauSetter(Hyperparameter parameter, Watch watch, PlateauOptions options = {});

// Keeps the gauge <name>/average for each loss, and for each of `summaries`: scalar summaries,
// which are then computed in every step. The averages are corrected for starting at zero.
CallbackPtr MovingAverageSummary(double decay = 0.95, std::vector<std::string> summaries = {});

// Puts the learning rates and the model's scalar summaries in each logged step, and its image and
// histogram summaries in the last step of the run and of each epoch; of fewer, if epochs are short.
CallbackPtr SummaryWriter();

// In the steps that are multiples of `every`, puts for each layer
// gradient_norm/<objective>/<layer>, update_ratio/<layer>, and the mean, deviation and share of
// dead channels of the main tower's <layer>/output. It changes no bit of the run.
CallbackPtr LayerStatistics(int64_t every);

// These also work at the end of a run that no signal cut short.

// A histogram of each trainable variable. A failure of this or of a SampleWriter is only logged.
CallbackPtr WeightHistograms();

// Writes the images `name`, in [-1, 1], as a grid to samples/step-<step>.png and to the monitors.
// They are always drawn from the same batch and noise.
CallbackPtr SampleWriter(Inference inference, Datapoint batch, std::string name = "samples");
// The same for a picture that `draw` makes: u8[height, width, channels].
CallbackPtr SampleWriter(std::function<absl::StatusOr<Tensor>()> draw,
                         std::string name = "samples");

// The same for samples that are no pictures: writes their bytes to samples/step-<step><extension>.
CallbackPtr SampleFileWriter(std::function<absl::StatusOr<std::string>()> draw,
                             std::string extension);

// Puts Evaluate's results as <prefix>/<name>.
CallbackPtr InferenceRunner(Inference inference, DataFlow batches, std::vector<std::string> names,
                            std::string prefix = "test");

// The mean of each named tensor over all samples of `batches`, which must end. Each sample counts
// once, however the batches and towers divide them. A tensor must be a scalar, or have one value
// for each sample.
absl::StatusOr<std::vector<double>> Evaluate(const Inference& inference, const DataFlow& batches,
                                             const std::vector<std::string>& names);

}  // namespace belfry

#endif  // BELFRY_TRAINERS_LOOP_CALLBACKS_H_
