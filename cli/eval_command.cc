#include <algorithm>

#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/cli/batches.h"
#include "belfry/cli/commands.h"
#include "belfry/cli/distances.h"
#include "belfry/cli/graph_report.h"
#include "belfry/cli/picture_function.h"
#include "belfry/cli/trained_run.h"
#include "belfry/data/image_files.h"
#include "belfry/formats/pixels.h"
#include "belfry/graph/scopes.h"
#include "belfry/layers/linear.h"
#include "belfry/ops/activation_ops.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMaxComparedPictures = 50'000;

using Scores = std::vector<std::pair<std::string, double>>;

// Gives 256 features. Changing it, even a name in it, changes every distance.
PictureFunction RandomNetwork(std::optional<Session>& session) {
  const LogCapture quiet([](std::string_view) {});
  const Graph graph;
  const GraphScope scope(graph);
  const Output pictures = Placeholder("pictures", kF32, {kAny, 64, 64, 3});
  Output x = pictures;
  for (int i = 0; i < 5; ++i) {
    x = x | Conv2D(absl::StrCat("conv", i), std::min(16 << i, 64), {.stride = 2}) | Relu;
  }
  return {session.emplace(NewSession(graph)), pictures, x};
}

// The features of pictures, batch by batch. Real and generated ones both pass through 8 bits.
class FeatureSet {
 public:
  FeatureSet(const PictureFunction& network, ResizeFit fit)
      : network_(network), format_(FormatOf(network.input().shape(), fit)) {}

  absl::Status Add(const Tensor& pictures) {
    const Tensor pixels = pictures.dtype() == kU8 ? pictures : ToPixels(pictures);
    const int64_t count = pixels.shape()[0];
    Tensor batch;
    for (int64_t i = 0; i < count; ++i) {
      BELFRY_ASSIGN_OR_RETURN(const Tensor picture, ToFormat(SampleOf(pixels, i), format_));
      const Shape& shape = picture.shape();
      if (i == 0) batch = Tensor(kU8, {count, shape[0], shape[1], shape[2]});
      std::ranges::copy(picture.bytes(), batch.Rows(i, 1).bytes().begin());
    }
    BELFRY_ASSIGN_OR_RETURN(const Tensor result, network_(batch));
    const int64_t width = result.num_elements() / count;
    if (width > kMaxFeatures || (width_ > 0 && width != width_)) {
      return WrongCall(Invalid("\"features\" must be a fixed number of values a picture, at most ",
                               kMaxFeatures, ", but it is ", result.type()));
    }
    width_ = width;
    for (int64_t i = 0; i < result.num_elements(); ++i) values_.push_back(result.At(i));
    return absl::OkStatus();
  }

  Tensor ToTensor() const { return Tensor::Of({std::ssize(values_) / width_, width_}, values_); }

 private:
  PictureFunction network_;
  ImageFormat format_;
  int64_t width_ = 0;
  std::vector<float> values_;
};

// Each held-out batch also gives the generator its size and its labels.
absl::Status AddDistances(const TrainedRun& run, const DataFlow& samples,
                          const PictureFunction& network, ResizeFit fit, Scores& scores) {
  const DataFlow chosen = samples.Shuffle().Take(kMaxComparedPictures);
  const DataFlow batches = OrderedBatches(run.job, chosen, run.job.validation.batch_size);
  BELFRY_ASSIGN_OR_RETURN(InputSource input, QueueInput(batches, /*seed=*/0));
  FeatureSet real(network, fit);
  FeatureSet generated(network, fit);
  while (true) {
    BELFRY_ASSIGN_OR_RETURN(const std::optional<Datapoint> batch, input.Next());
    if (!batch) break;
    BELFRY_ASSIGN_OR_RETURN(const auto drawn,
                            run.inference.Run(*batch, {kSamples}, input.position()));
    BELFRY_RETURN_IF_ERROR(real.Add(batch->front()));
    BELFRY_RETURN_IF_ERROR(generated.Add(drawn[0]));
  }
  const Tensor first = real.ToTensor();
  const Tensor second = generated.ToTensor();
  const int64_t count = first.shape()[0];
  BELFRY_ASSIGN_OR_RETURN(const double frechet, FrechetDistance(first, second));
  BELFRY_ASSIGN_OR_RETURN(const double kernel, KernelDistance(first, second));
  if (count <= first.shape()[1]) {
    Log(absl::StrCat("Warning: ", count, " pictures are too few for ", first.shape()[1],
                     " features; the Fréchet distance comes out too great."));
  }
  scores.insert(
      scores.end(),
      {{"frechet_distance", frechet}, {"kernel_distance", kernel}, {"pictures_compared", count}});
  return absl::OkStatus();
}

absl::StatusOr<DataFlow> HeldOutSamples(const Job& job, const EvalArguments& arguments) {
  absl::StatusOr<Dataset> data = OpenSamples(job, DataSplit::kTest);
  if (absl::IsFailedPrecondition(data.status())) {
    if (std::ranges::count(arguments.run.overrides, "data.path", &Override::path) == 0) {
      return WrongCall(Invalid(data.status().message(), "\nName pictures that the run never saw ",
                               "with --data, or train with data.holdout."));
    }
    Log("The data has no test part, so all of it is scored.");
    Job whole = job;
    whole.data.request.options.holdout = 1;
    data = OpenSamples(whole, DataSplit::kTest);
  }
  if (absl::IsFailedPrecondition(data.status())) {
    Log("Warning: the model's Samples() ignores the share to hold out, so the samples are scored "
        "as training takes them, with any augmentation.");
    data = OpenSamples(job, DataSplit::kTrain);
  }
  BELFRY_RETURN_IF_ERROR(data.status());
  if (arguments.count > 0) return Limited(data->samples, arguments.count);
  // The run's own limit only spares its validation time.
  const bool is_limited =
      std::ranges::count(arguments.run.overrides, "validation.limit", &Override::path) > 0;
  return Limited(data->samples, is_limited ? job.validation.limit : 0);
}

bool DrawsLikeItsInput(const TrainedRun& run) {
  const TowerHandle& tower = run.inference.towers()[0];
  const absl::StatusOr<Output> samples = tower.Find(kSamples);
  return samples.ok() && samples->rank() == 4 && tower.inputs[0].rank() == 4;
}

absl::Status Print(int64_t step, const Scores& scores, const std::string& features) {
  std::vector<std::vector<std::string>> rows = {{"step", absl::StrCat(step)}};
  std::string json = absl::StrCat("{\"step\": ", step);
  for (const auto& [name, value] : scores) {
    rows.push_back({name, absl::StrCat(value)});
    absl::StrAppend(&json, ", ", JsonText(name), ": ", JsonNumber(value));
  }
  if (!features.empty()) absl::StrAppend(&json, ", \"features\": ", JsonText(features));
  return PrintResult(absl::StrCat(FormatTable(rows), "\n", json, "}\n"));
}

}  // namespace

absl::Status RunEval(const EvalArguments& arguments, const std::vector<Model>& models) {
  BELFRY_ASSIGN_OR_RETURN(const TrainedRun run, LoadRun(arguments.run, models, RunUse::kEvaluate));
  std::optional<TrainedRun> feature_run;
  std::optional<Session> random_session;
  std::optional<PictureFunction> network;
  if (!arguments.features.empty()) {
    if (!DrawsLikeItsInput(run)) {
      return WrongCall(Invalid("--features is for a model that names pictures \"samples\", unlike ",
                               run.job.model_name));
    }
    const std::string device = run.inference.towers()[0].inputs[0].device().ToString();
    const RunArguments beside{.folder = arguments.features,
                              .overrides = {{"devices", device, "--devices"}}};
    BELFRY_ASSIGN_OR_RETURN(feature_run, LoadRun(beside, models, RunUse::kPredict));
    const absl::StatusOr<PictureFunction> found =
        PictureFunction::Of(feature_run->trainer.session(), feature_run->inference, kFeatures);
    if (!found.ok()) return WrongCall(WithContext(found.status(), arguments.features));
    network = *found;
  } else if (DrawsLikeItsInput(run)) {
    network = RandomNetwork(random_session);
  }

  BELFRY_ASSIGN_OR_RETURN(const DataFlow samples, HeldOutSamples(run.job, arguments));
  const ValidationSettings& settings = run.job.validation;
  BELFRY_RETURN_IF_ERROR(WrongCall(CheckMetrics(*run.validation, settings.names)));
  BELFRY_ASSIGN_OR_RETURN(
      const std::vector<double> means,
      Evaluate(*run.validation, OrderedBatches(run.job, samples, settings.batch_size),
               settings.names));
  Scores scores;
  for (size_t i = 0; i < means.size(); ++i) scores.emplace_back(settings.names[i], means[i]);
  if (!network) return Print(run.step, scores, "");

  const std::string features =
      feature_run ? absl::StrCat(arguments.features, " at step ", feature_run->step)
                  : "a fixed, untrained random network";
  Log(absl::StrCat("The distances are over the features of ", features,
                   ", and compare only with others over the same."));
  const ResizeFit fit = (feature_run ? feature_run->job : run.job).data.request.options.format.fit;
  BELFRY_RETURN_IF_ERROR(AddDistances(run, samples, *network, fit, scores));
  return Print(run.step, scores, features);
}

}  // namespace belfry::internal
