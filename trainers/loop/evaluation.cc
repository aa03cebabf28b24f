// Averaging a model's metrics over held-out data, once or during a run.
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/input_source.h"
#include "belfry/trainers/loop/callbacks.h"
#include "belfry/trainers/loop/callbacks_internal.h"

namespace belfry {
namespace {

double MeanOf(const Tensor& values) {
  double sum = 0;
  for (int64_t i = 0; i < values.num_elements(); ++i) sum += values.At(i);
  return sum / values.num_elements();
}

// Adds what it has to skip to `skipped`. An error of `before_batch` ends it.
absl::StatusOr<std::vector<double>> Means(const Inference& inference, const DataFlow& batches,
                                          const std::vector<std::string>& names,
                                          std::vector<SkippedSample>& skipped,
                                          absl::FunctionRef<absl::Status()> before_batch) {
  BELFRY_ASSIGN_OR_RETURN(InputSource input, QueueInput(batches, /*seed=*/0));
  if (batches.size() == DataFlow::kEndless) return Invalid("the data to evaluate on must end");
  std::vector<double> sums(names.size());
  std::vector<double> weights(names.size());
  bool is_empty = true;
  while (true) {
    BELFRY_RETURN_IF_ERROR(before_batch());
    BELFRY_ASSIGN_OR_RETURN(const std::optional<Datapoint> batch, input.Next());
    if (!batch) break;
    BELFRY_ASSIGN_OR_RETURN(const auto values,
                            inference.RunWeighted(*batch, names, /*draw=*/input.position()));
    for (size_t i = 0; i < names.size(); ++i) {
      sums[i] += MeanOf(values[i].value) * values[i].weight;
      weights[i] += values[i].weight;
    }
    is_empty = false;
  }
  if (is_empty) return Invalid("the data to evaluate on is empty");
  for (size_t i = 0; i < names.size(); ++i) sums[i] /= weights[i];
  skipped = input.skipped();
  return sums;
}

void LogSkipped(const std::vector<SkippedSample>& skipped) {
  for (const SkippedSample& sample : skipped) {
    Log(absl::StrCat("Evaluating without ", internal::Quoted(sample.name), ": ", sample.reason));
  }
}

class Validation final : public internal::Inspection {
 public:
  Validation(Inference inference, DataFlow batches, std::vector<std::string> names,
             std::string prefix)
      : inference_(std::move(inference)),
        batches_(std::move(batches)),
        names_(std::move(names)),
        prefix_(std::move(prefix)) {}

  absl::Status SetupGraph(TrainLoop&) override {
    return internal::CheckMetrics(inference_, names_);
  }

 private:
  absl::Status Look(TrainLoop& loop) override {
    std::vector<SkippedSample> skipped;
    BELFRY_ASSIGN_OR_RETURN(
        const std::vector<double> means,
        Means(inference_, batches_, names_, skipped, [&] { return loop.CheckForSignal(); }));
    if (std::exchange(is_first_, false)) LogSkipped(skipped);
    for (size_t i = 0; i < names_.size(); ++i) loop.PutScalar(prefix_ + "/" + names_[i], means[i]);
    return absl::OkStatus();
  }

  Inference inference_;
  DataFlow batches_;
  std::vector<std::string> names_;
  std::string prefix_;
  bool is_first_ = true;
};

}  // namespace

// Whether the mean of a confusion matrix, say, should be over its cells is not for us to guess.
absl::Status internal::CheckMetrics(const Inference& inference,
                                    const std::vector<std::string>& names) {
  const TowerHandle& tower = inference.towers()[0];
  const bool has_samples = !tower.inputs.empty() && tower.inputs[0].rank() > 0;
  const int64_t samples = has_samples ? tower.inputs[0].shape()[0] : kAny;
  for (const std::string& name : names) {
    BELFRY_ASSIGN_OR_RETURN(const Output metric, tower.Find(name));
    const Shape& shape = metric.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1 || (axis == 0 && shape[axis] == samples)) continue;
      return Invalid("the metric ", internal::Quoted(name), " is ", metric.type(),
                     ", but must be a scalar or have one value for each sample; if its mean is ",
                     "what you want, name its Mean");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<double>> Evaluate(const Inference& inference, const DataFlow& batches,
                                             const std::vector<std::string>& names) {
  BELFRY_RETURN_IF_ERROR(internal::CheckMetrics(inference, names));
  std::vector<SkippedSample> skipped;
  absl::StatusOr<std::vector<double>> means =
      Means(inference, batches, names, skipped, [] { return absl::OkStatus(); });
  LogSkipped(skipped);
  return means;
}

CallbackPtr InferenceRunner(Inference inference, DataFlow batches, std::vector<std::string> names,
                            std::string prefix) {
  return std::make_shared<Validation>(std::move(inference), std::move(batches), std::move(names),
                                      std::move(prefix));
}

}  // namespace belfry
