// `eval` for pictures: the distances between the features of real and of drawn ones.
#include <algorithm>

#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/data/input_source.h"
#include "belfry/formats/pixels.h"
#include "belfry/graph/scopes.h"
#include "belfry/layers/linear.h"
#include "belfry/metrics/distances.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/pictures/confusion.h"
#include "belfry/tasks/pictures/picture_function.h"
#include "belfry/tasks/pictures/picture_task.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMaxComparedPictures = 50'000;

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
absl::Status AddDistances(const TaskModel& model, const ScoreRequest& request,
                          const PictureFunction& network, ResizeFit fit, Scores& scores) {
  const DataFlow chosen = request.held_out.Shuffle().Take(kMaxComparedPictures);
  const DataFlow batches = OrderedBatches(model.request.inputs, chosen, request.batch_size);
  BELFRY_ASSIGN_OR_RETURN(InputSource input, QueueInput(batches, /*seed=*/0));
  FeatureSet real(network, fit);
  FeatureSet generated(network, fit);
  while (true) {
    BELFRY_ASSIGN_OR_RETURN(const std::optional<Datapoint> batch, input.Next());
    if (!batch) break;
    BELFRY_ASSIGN_OR_RETURN(const auto drawn,
                            model.inference.Run(*batch, {kSamples}, input.position()));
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
  scores.insert(scores.end(), {{"frechet_distance", frechet},
                               {"kernel_distance", kernel},
                               {"pictures_compared", static_cast<double>(count)}});
  return absl::OkStatus();
}

bool DrawsLikeItsInput(const TaskModel& model) {
  const TowerHandle& tower = model.inference.towers()[0];
  const absl::StatusOr<Output> samples = tower.Find(kSamples);
  return samples.ok() && samples->rank() == 4 && tower.inputs[0].rank() == 4;
}

}  // namespace

absl::StatusOr<Scores> PictureTask::Score(const TaskModel& model,
                                          const ScoreRequest& request) const {
  const TaskModel* const judge = request.judge;
  if (!DrawsLikeItsInput(model)) {
    if (judge == nullptr) return ScoreByClass(model, request);
    return WrongCall(
        Invalid("--features is for a model that names pictures \"samples\", unlike ", model.name));
  }
  std::optional<Session> random_session;
  const absl::StatusOr<PictureFunction> network =
      judge != nullptr ? PictureFunction::Of(judge->inference, kFeatures)
                       : RandomNetwork(random_session);
  if (!network.ok()) return WrongCall(WithContext(network.status(), request.judge_name));
  const std::string features =
      judge != nullptr ? request.judge_name : "a fixed, untrained random network";
  Log(absl::StrCat("The distances are over the features of ", features,
                   ", and compare only with others over the same."));
  const ResizeFit fit = (judge != nullptr ? *judge : model).request.options.format.fit;
  Scores scores;
  BELFRY_RETURN_IF_ERROR(AddDistances(model, request, *network, fit, scores));
  scores.emplace_back("features", features);
  return scores;
}

}  // namespace belfry::internal
