// The callbacks that report what training steps compute.
#include <algorithm>
#include <cmath>

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/formats/pixels.h"
#include "belfry/trainers/loop/callbacks.h"
#include "belfry/trainers/loop/triggers.h"
#include "belfry/trainers/phases.h"

namespace belfry {
namespace {

constexpr int64_t kMaxSummaryImages = 64;

const std::vector<Summary>& SummariesOf(TrainLoop& loop) {
  return loop.trainer().towers().front().summaries;
}

class MovingAverages final : public Callback {
 public:
  MovingAverages(double decay, std::vector<std::string> summaries)
      : decay_(decay), names_(std::move(summaries)) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    if (!(decay_ >= 0 && decay_ < 1)) return Invalid("an average's decay must be in [0, 1)");
    const auto begin = [&](const std::string& name, Output value) {
      return Average{&loop.Gauge(name + "/average"), &loop.Remember(name + "/average/weight", 0),
                     value};
    };
    losses_.clear();
    summaries_.clear();
    for (const Loss& loss : loop.trainer().losses()) losses_.push_back(begin(loss.name, {}));
    for (const std::string& name : names_) {
      const auto found = std::ranges::find(SummariesOf(loop), name, &Summary::name);
      if (found == SummariesOf(loop).end() || found->kind != Summary::Kind::kScalar) {
        return Invalid("the model has no scalar summary ", internal::Quoted(name));
      }
      summaries_.push_back(begin(name, found->value));
    }
    return absl::OkStatus();
  }

  absl::Status BeforeStep(TrainLoop& loop) override {
    for (Average& average : summaries_) average.fetch = loop.Fetch(average.value);
    return absl::OkStatus();
  }

  absl::Status AfterStep(TrainLoop& loop) override {
    const Trainer& trainer = loop.trainer();
    for (size_t i = 0; i < losses_.size(); ++i) {
      const Objective& objective = trainer.objectives()[i];
      if (internal::RunsIn(objective, loop.step())) {
        Add(losses_[i], trainer.losses()[i].value.value_or(NAN));
      }
      if (!internal::IsActive(objective, loop.step())) *losses_[i].mean = NAN;
    }
    for (const Average& average : summaries_) Add(average, trainer.fetched()[average.fetch].At(0));
    return absl::OkStatus();
  }

 private:
  struct Average {
    double* mean;
    double* weight;
    Output value;
    size_t fetch = 0;
  };

  void Add(const Average& average, double value) const {
    if (!std::isfinite(value)) return;
    double& mean = *average.mean;
    *average.weight = *average.weight * decay_ + 1;
    mean = std::isnan(mean) ? value : mean + (value - mean) / *average.weight;
  }

  double decay_;
  std::vector<std::string> names_;
  std::vector<Average> losses_;
  std::vector<Average> summaries_;
};

class Summaries final : public Callback {
 public:
  absl::Status BeforeStep(TrainLoop& loop) override {
    fetches_.clear();
    const bool logged = loop.is_logged_step();
    const bool ends = internal::EndsShownEpoch(loop.step(), loop.steps_per_epoch()) ||
                      loop.step() == loop.last_step();
    if (logged) BELFRY_RETURN_IF_ERROR(PutLearningRates(loop));
    for (const Summary& summary : SummariesOf(loop)) {
      if (summary.kind == Summary::Kind::kScalar ? logged : ends) {
        fetches_.emplace_back(&summary, loop.Fetch(summary.value));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AfterStep(TrainLoop& loop) override {
    for (const auto& [summary, index] : fetches_) {
      const Tensor& value = loop.trainer().fetched()[index];
      if (summary->kind == Summary::Kind::kScalar) {
        loop.PutScalar(summary->name, value.At(0), /*printed=*/false);
      } else if (summary->kind == Summary::Kind::kHistogram) {
        loop.PutHistogram(summary->name, value);
      } else {
        const Tensor first = value.Rows(0, std::min(value.shape()[0], kMaxSummaryImages));
        BELFRY_ASSIGN_OR_RETURN(Tensor grid, TileImages(ToPixels(first)));
        loop.PutImage(summary->name, std::move(grid));
      }
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status PutLearningRates(TrainLoop& loop) {
    for (const Objective& objective : loop.trainer().objectives()) {
      if (!internal::IsActive(objective, loop.step())) continue;
      const Hyperparameter rate = LearningRateOf(objective.name);
      BELFRY_ASSIGN_OR_RETURN(const double value, rate.get(loop.trainer()));
      loop.PutScalar(rate.name, value, /*printed=*/false);
    }
    return absl::OkStatus();
  }

  std::vector<std::pair<const Summary*, size_t>> fetches_;
};

}  // namespace

CallbackPtr MovingAverageSummary(double decay, std::vector<std::string> summaries) {
  return std::make_shared<MovingAverages>(decay, std::move(summaries));
}

CallbackPtr SummaryWriter() { return std::make_shared<Summaries>(); }

}  // namespace belfry
