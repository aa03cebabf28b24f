#include "belfry/tasks/pictures/score.h"

#include <algorithm>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/data/input_source.h"
#include "belfry/metrics/distances.h"
#include "belfry/metrics/neighbors.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/pictures/confusion.h"
#include "belfry/tasks/pictures/feature_network.h"
#include "belfry/tasks/pictures/picture_task.h"
#include "belfry/tasks/pictures/picture_tensors.h"
#include "belfry/tasks/tensor_names.h"
#include "belfry/trainers/loop/callbacks_internal.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMaxCompared = 50'000;
// Neighbours take quadratic time.
constexpr int64_t kMaxCovered = 10'000;
constexpr int64_t kMaxQueries = 2'000;

DataFlow ChoiceOf(const DataFlow& samples, int64_t count = kMaxCompared) {
  return samples.Shuffle().Take(count);
}

Tensor FirstOf(const Tensor& set, int64_t count) {
  return set.Rows(0, std::min(count, set.shape()[0]));
}

bool DrawsLikeItsInput(const TaskModel& model) {
  const TowerHandle& tower = model.inference.towers()[0];
  const absl::StatusOr<Output> samples = tower.Find(kSamples);
  return samples.ok() && samples->rank() == 4 && tower.inputs[0].rank() == 4;
}

DeviceName DeviceOf(const TaskModel& model) {
  return model.inference.towers()[0].costs[0].device();
}

// One for each of `real`, which give the generator its batch sizes and its labels.
absl::StatusOr<Tensor> FeaturesOfSamples(FeatureNetwork& network, const TaskModel& model,
                                         const DataFlow& real, int64_t batch_size) {
  BELFRY_ASSIGN_OR_RETURN(
      InputSource input,
      QueueInput(OrderedBatches(model.request.inputs, real, batch_size), /*seed=*/0));
  Tensor drawn(kU8, {0});
  int64_t next = 0;
  return network.Of([&]() -> absl::StatusOr<std::optional<Tensor>> {
    while (next == drawn.shape()[0]) {
      BELFRY_ASSIGN_OR_RETURN(const std::optional<Datapoint> batch, input.Next());
      if (!batch) return std::nullopt;
      BELFRY_ASSIGN_OR_RETURN(const auto results,
                              model.inference.Run(*batch, {kSamples}, input.position()));
      drawn = results[0];
      next = 0;
    }
    return SampleOf(drawn, next++);
  });
}

// Those of kDistanceNames that so many pictures allow.
absl::StatusOr<Scores> Distances(const Tensor& real, const Tensor& made) {
  BELFRY_ASSIGN_OR_RETURN(const double frechet, FrechetDistance(real, made));
  BELFRY_ASSIGN_OR_RETURN(const double kernel, KernelDistance(real, made));
  Scores scores = {{kDistanceNames[0], frechet}, {kDistanceNames[1], kernel}};
  if (std::min(real.shape()[0], made.shape()[0]) < kMinCoveredSamples) return scores;
  BELFRY_ASSIGN_OR_RETURN(const PrecisionAndRecall cover,
                          CoverEachOther(FirstOf(real, kMaxCovered), FirstOf(made, kMaxCovered)));
  scores.insert(scores.end(),
                {{kDistanceNames[2], cover.precision}, {kDistanceNames[3], cover.recall}});
  return scores;
}

absl::StatusOr<std::unique_ptr<FeatureNetwork>> OpenAndName(const std::string& features,
                                                            const DataFlow& real,
                                                            const DeviceName& device) {
  BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<FeatureNetwork> network,
                          FeatureNetwork::Open(features, real, device));
  Log(absl::StrCat("The distances are over the features of ", network->description(),
                   network->gives_fid() ? ", which are those of published FIDs."
                                        : ", and compare only with others over the same."));
  return network;
}

// `training` is what the samples may have been copied from. If that is null, it is `real` itself.
absl::StatusOr<Scores> AllScores(const FeatureNetwork& network, const Tensor& real,
                                 const Tensor& made, const Tensor* training) {
  BELFRY_ASSIGN_OR_RETURN(Scores scores, Distances(real, made));
  if (network.gives_fid()) scores.emplace_back("fid", std::get<double>(scores[0].second));
  const Tensor& known = training != nullptr ? *training : real;
  BELFRY_ASSIGN_OR_RETURN(const double of_made,
                          MedianDistanceToNearest(FirstOf(made, kMaxQueries), known));
  BELFRY_ASSIGN_OR_RETURN(
      const double of_real,
      MedianDistanceToNearest(FirstOf(real, kMaxQueries), known, training == nullptr));
  const int64_t count = std::min(real.shape()[0], made.shape()[0]);
  if (count <= real.shape()[1]) {
    Log(absl::StrCat("Warning: ", count, " pictures are too few for ", real.shape()[1],
                     " features; the Fréchet distance comes out too great."));
  }
  scores.insert(scores.end(), {{"nearest_distance", of_made},
                               {"real_nearest_distance", of_real},
                               {"pictures_compared", static_cast<double>(count)},
                               {"features", network.description()}});
  return scores;
}

class Scorer final : public Inspection {
 public:
  Scorer(const TaskModel& model, std::unique_ptr<FeatureNetwork> network, DataFlow chosen,
         int64_t batch_size)
      : model_(model),
        network_(std::move(network)),
        chosen_(std::move(chosen)),
        batch_size_(batch_size) {}

 private:
  absl::Status Look(TrainLoop& loop) override {
    network_->check = [&loop] { return loop.CheckForSignal(); };
    if (!real_) {
      BELFRY_ASSIGN_OR_RETURN(real_, network_->OfReal(chosen_));
    }
    BELFRY_ASSIGN_OR_RETURN(const Tensor made,
                            FeaturesOfSamples(*network_, model_, chosen_, batch_size_));
    BELFRY_ASSIGN_OR_RETURN(const Scores scores, Distances(*real_, made));
    for (const auto& [name, value] : scores)
      loop.PutScalar("test/" + name, std::get<double>(value));
    return absl::OkStatus();
  }

  const TaskModel& model_;
  std::unique_ptr<FeatureNetwork> network_;
  DataFlow chosen_;
  int64_t batch_size_;
  std::optional<Tensor> real_;
};

}  // namespace

absl::StatusOr<Scores> ComparePictures(const DataFlow& real, const DataFlow& made,
                                       const std::string& features, int64_t count,
                                       const DeviceName& device) {
  BELFRY_ASSIGN_OR_RETURN(const auto network, OpenAndName(features, real, device));
  BELFRY_ASSIGN_OR_RETURN(const Tensor of_real, network->OfReal(ChoiceOf(real, count)));
  BELFRY_ASSIGN_OR_RETURN(const PictureStream pictures, StreamOf(ChoiceOf(made, count)));
  BELFRY_ASSIGN_OR_RETURN(const Tensor of_made, network->Of(pictures));
  return AllScores(*network, of_real, of_made, nullptr);
}

absl::StatusOr<CallbackPtr> DistanceScorer(const TaskModel& model, const ScoreRequest& request,
                                           int64_t count) {
  if (!DrawsLikeItsInput(model))
    return WrongCall(
        Invalid("distances are for a model that names pictures \"samples\", unlike ", model.name));
  const DataFlow chosen = ChoiceOf(request.held_out, count);
  if (chosen.size() < kMinCoveredSamples)
    return WrongCall(Invalid("distances need at least ", kMinCoveredSamples,
                             " held-out pictures, not ", chosen.size()));
  BELFRY_ASSIGN_OR_RETURN(auto network,
                          OpenAndName(request.features, request.held_out, DeviceOf(model)));
  return std::make_shared<Scorer>(model, std::move(network), chosen, request.batch_size);
}

absl::StatusOr<Scores> PictureTask::Score(const TaskModel& model,
                                          const ScoreRequest& request) const {
  if (!DrawsLikeItsInput(model)) {
    if (request.features.empty()) return ScoreByClass(model, request);
    return WrongCall(
        Invalid("--features is for a model that names pictures \"samples\", unlike ", model.name));
  }
  BELFRY_ASSIGN_OR_RETURN(const auto network,
                          OpenAndName(request.features, request.held_out, DeviceOf(model)));
  const DataFlow chosen = ChoiceOf(request.held_out);
  BELFRY_ASSIGN_OR_RETURN(const Tensor real, network->OfReal(chosen));
  BELFRY_ASSIGN_OR_RETURN(const Tensor made,
                          FeaturesOfSamples(*network, model, chosen, request.batch_size));
  const absl::StatusOr<Dataset> data = model.open(DataSplit::kTrain);
  const absl::StatusOr<Tensor> training =
      data.ok() ? network->OfReal(ChoiceOf(data->samples, 2 * kMaxCompared)) : data.status();
  if (!training.ok())
    Log(absl::StrCat(
        "The nearest pictures are held-out ones, as the training data cannot be read: ",
        training.status().message()));
  return AllScores(*network, real, made, training.ok() ? &*training : nullptr);
}

}  // namespace belfry::internal
