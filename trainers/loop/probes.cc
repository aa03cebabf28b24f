// The callbacks that look at the model between steps.
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/input_source.h"
#include "belfry/formats/image.h"
#include "belfry/trainers/loop/callbacks.h"

namespace belfry {
namespace {

// Looks at each trigger, and at the end unless it has just looked.
class Probe final : public Callback {
 public:
  explicit Probe(std::function<absl::Status(TrainLoop&)> look) : look_(std::move(look)) {}

  absl::Status Trigger(TrainLoop& loop) override {
    latest_step_ = loop.step();
    return look_(loop);
  }
  absl::Status AfterTrain(TrainLoop& loop) override {
    return loop.is_interrupted() || latest_step_ == loop.step() ? absl::OkStatus() : Trigger(loop);
  }

 private:
  std::function<absl::Status(TrainLoop&)> look_;
  int64_t latest_step_ = -1;
};

double MeanOf(const Tensor& values) {
  double sum = 0;
  for (int64_t i = 0; i < values.num_elements(); ++i) sum += values.At(i);
  return sum / values.num_elements();
}

// Adds what it has to skip to `skipped`.
absl::StatusOr<std::vector<double>> Means(const Inference& inference, const DataFlow& batches,
                                          const std::vector<std::string>& names,
                                          std::vector<SkippedSample>& skipped) {
  BELFRY_ASSIGN_OR_RETURN(InputSource input, QueueInput(batches, /*seed=*/0));
  if (batches.size() == DataFlow::kEndless) return Invalid("the data to evaluate on must end");
  std::vector<double> sums(names.size());
  int64_t samples = 0;
  while (true) {
    BELFRY_ASSIGN_OR_RETURN(const std::optional<Datapoint> batch, input.Next());
    if (!batch) break;
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> values,
                            inference.Run(*batch, names, /*draw=*/input.position()));
    const int64_t count = batch->front().shape()[0];
    for (size_t i = 0; i < names.size(); ++i) sums[i] += MeanOf(values[i]) * count;
    samples += count;
  }
  if (samples == 0) return Invalid("the data to evaluate on is empty");
  for (double& sum : sums) sum /= samples;
  skipped = input.skipped();
  return sums;
}

void LogSkipped(const std::vector<SkippedSample>& skipped) {
  for (const SkippedSample& sample : skipped) {
    Log(absl::StrCat("Evaluating without ", internal::Quoted(sample.name), ": ", sample.reason));
  }
}

}  // namespace

absl::StatusOr<std::vector<double>> Evaluate(const Inference& inference, const DataFlow& batches,
                                             const std::vector<std::string>& names) {
  std::vector<SkippedSample> skipped;
  absl::StatusOr<std::vector<double>> means = Means(inference, batches, names, skipped);
  LogSkipped(skipped);
  return means;
}

CallbackPtr InferenceRunner(Inference inference, DataFlow batches, std::vector<std::string> names,
                            std::string prefix) {
  return std::make_shared<Probe>([inference = std::move(inference), batches = std::move(batches),
                                  names = std::move(names), prefix = std::move(prefix),
                                  first = true](TrainLoop& loop) mutable -> absl::Status {
    std::vector<SkippedSample> skipped;
    BELFRY_ASSIGN_OR_RETURN(const std::vector<double> means,
                            Means(inference, batches, names, skipped));
    if (std::exchange(first, false)) LogSkipped(skipped);
    for (size_t i = 0; i < names.size(); ++i) loop.PutScalar(prefix + "/" + names[i], means[i]);
    return absl::OkStatus();
  });
}

CallbackPtr SampleWriter(Inference inference, Datapoint batch, std::string name) {
  auto draw = [inference = std::move(inference), batch = std::move(batch),
               name]() -> absl::StatusOr<Tensor> {
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> images, inference.Run(batch, {name}));
    return TileImages(ToPixels(images[0]));
  };
  return SampleWriter(std::move(draw), std::move(name));
}

CallbackPtr SampleWriter(std::function<absl::StatusOr<Tensor>()> draw, std::string name) {
  return std::make_shared<Probe>([draw = std::move(draw),
                                  name = std::move(name)](TrainLoop& loop) -> absl::Status {
    BELFRY_ASSIGN_OR_RETURN(Tensor grid, draw());
    if (!loop.is_chief()) return absl::OkStatus();
    std::error_code reported_by_the_write;
    std::filesystem::create_directory(loop.folder() / "samples", reported_by_the_write);
    const std::string file = absl::StrCat("step-", absl::Dec(loop.step(), absl::kZeroPad7), ".png");
    BELFRY_RETURN_IF_ERROR(WritePng(loop.folder() / "samples" / file, grid));
    loop.PutImage(name, std::move(grid));
    return absl::OkStatus();
  });
}

CallbackPtr WeightHistograms() {
  return std::make_shared<Probe>([](TrainLoop& loop) -> absl::Status {
    for (const Variable& variable : loop.trainer().graph().variables()) {
      if (variable.role() != VariableRole::kTrainable || variable.primary() != variable) continue;
      BELFRY_ASSIGN_OR_RETURN(Tensor values, loop.trainer().session().Get(variable));
      loop.PutHistogram(variable.name(), std::move(values));
    }
    return absl::OkStatus();
  });
}

}  // namespace belfry
