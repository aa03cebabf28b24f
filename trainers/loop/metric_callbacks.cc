// The callbacks that act on a monitored metric: saving the best, stopping early, and plateaus.
#include <algorithm>
#include <cmath>

#include "absl/strings/strip.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/trainers/loop/callbacks.h"
#include "belfry/trainers/loop/callbacks_internal.h"
#include "belfry/trainers/loop/metric_goal.h"
#include "belfry/trainers/loop/run_folder.h"
#include "belfry/trainers/loop/run_folder_internal.h"

namespace belfry {
namespace {

// A metric's best value and the triggers since, both kept in checkpoints.
class Record {
 public:
  explicit Record(Watch watch) : watch_(std::move(watch)) {}

  absl::Status Begin(TrainLoop& loop, std::string_view owner) {
    if (!watch_.higher_is_better) watch_.higher_is_better = GoalOf(loop.trainer());
    if (!watch_.higher_is_better) {
      return Invalid("the watch of ", internal::Quoted(watch_.metric),
                     " needs a goal: set its higher_is_better to true or false");
    }
    sign_ = *watch_.higher_is_better ? 1 : -1;
    const std::string name = absl::StrCat(owner, "/", watch_.metric);
    best_key_ = name + "/best";
    best_ = &loop.Remember(best_key_, NAN);
    stale_ = &loop.Remember(name + "/stale", 0);
    is_new_ = std::isnan(*best_);
    if (!std::isfinite(*best_)) *best_ = -sign_ * INFINITY;
    return absl::OkStatus();
  }

  // Whether the metric has improved.
  absl::StatusOr<bool> Observe(const TrainLoop& loop) {
    BELFRY_ASSIGN_OR_RETURN(const double value, loop.Metric(watch_.metric));
    if (std::isnan(value)) return false;
    const bool improved = sign_ * (value - *best_) > watch_.min_change;
    if (improved) *best_ = value;
    *stale_ = improved ? 0 : *stale_ + 1;
    return improved;
  }

  bool Beats(double value) const { return sign_ * (*best_ - value) > 0; }
  bool IsStaleFor(int triggers) const { return *stale_ >= std::max(triggers, 1); }
  void ForgetStaleness() { *stale_ = 0; }
  const std::string& metric() const { return watch_.metric; }
  double best() const { return *best_; }
  // Of best() in a checkpoint's state.
  const std::string& best_key() const { return best_key_; }
  // Whether the run did not resume from a checkpoint that held it.
  bool is_new() const { return is_new_; }

 private:
  std::optional<bool> GoalOf(const Trainer& trainer) const {
    const std::string_view name =
        absl::StripPrefix(absl::StripSuffix(watch_.metric, "/average"), "test/");
    if (std::ranges::count(trainer.losses(), name, &Loss::name) > 0) return false;
    return internal::IsHigherBetter(watch_.metric);
  }

  Watch watch_;
  double sign_ = 0;
  std::string best_key_;
  double* best_ = nullptr;
  double* stale_ = nullptr;
  bool is_new_ = false;
};

// The file may be better than the record: it may be of the end of an earlier start, which no
// numbered checkpoint takes in, or of a step after the one that the run resumed from. So the
// file's own score, which is in its state, has to be beaten too.
class Best final : public Callback {
 public:
  explicit Best(Watch watch) : record_(std::move(watch)) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    file_is_known_ = false;
    score_of_file_.reset();
    latest_step_ = -1;
    return record_.Begin(loop, "best_saver");
  }
  absl::Status AfterStep(TrainLoop& loop) override { return LookAtFile(loop); }
  absl::Status Trigger(TrainLoop& loop) override {
    latest_step_ = loop.step();
    BELFRY_RETURN_IF_ERROR(LookAtFile(loop));
    BELFRY_ASSIGN_OR_RETURN(const bool improved, record_.Observe(loop));
    if (improved && loop.is_chief() && (!score_of_file_ || record_.Beats(*score_of_file_))) {
      loop.SaveAsBest();
    }
    return absl::OkStatus();
  }
  absl::Status AfterTrain(TrainLoop& loop) override {
    const bool is_scored = !loop.is_interrupted() && loop.Metric(record_.metric()).ok();
    return is_scored && latest_step_ != loop.step() ? Trigger(loop) : absl::OkStatus();
  }

 private:
  // Not in BeforeTrain, since a run that fails before its first step must change nothing.
  absl::Status LookAtFile(const TrainLoop& loop) {
    if (std::exchange(file_is_known_, true) || !loop.is_chief()) return absl::OkStatus();
    const std::filesystem::path path = loop.folder() / internal::kBestName;
    const absl::StatusOr<Checkpoint> file = ReadCheckpoint(path);
    if (absl::IsNotFound(file.status())) return absl::OkStatus();
    if (file.ok() && !record_.is_new() && file->state.contains(record_.best_key())) {
      const double score = file->state.at(record_.best_key());
      if (std::isfinite(score)) score_of_file_ = score;
      return absl::OkStatus();
    }
    BELFRY_ASSIGN_OR_RETURN(const std::filesystem::path aside, internal::SetAside(path));
    Log(absl::StrCat("The earlier best checkpoint has no score to compare with ", record_.metric(),
                     ", and is now ", aside.string(), "."));
    return absl::OkStatus();
  }

  Record record_;
  bool file_is_known_ = false;
  std::optional<double> score_of_file_;
  int64_t latest_step_ = -1;
};

class EarlyStop final : public Callback {
 public:
  EarlyStop(Watch watch, int patience) : record_(std::move(watch)), patience_(patience) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    BELFRY_RETURN_IF_ERROR(record_.Begin(loop, "early_stopping"));
    StopIfStale(loop);  // A run that has stopped stays stopped when it is resumed.
    return absl::OkStatus();
  }
  absl::Status Trigger(TrainLoop& loop) override {
    BELFRY_RETURN_IF_ERROR(record_.Observe(loop).status());
    StopIfStale(loop);
    return absl::OkStatus();
  }

 private:
  void StopIfStale(TrainLoop& loop) const {
    if (!record_.IsStaleFor(patience_)) return;
    Log(absl::StrCat("Stopping early: ", record_.metric(), " has not improved on ", record_.best(),
                     " in ", patience_, " checks."));
    loop.Stop();
  }

  Record record_;
  int patience_;
};

class Plateau final : public Callback {
 public:
  Plateau(Hyperparameter parameter, Watch watch, PlateauOptions options)
      : parameter_(std::move(parameter)), record_(std::move(watch)), options_(options) {}

  absl::Status BeforeTrain(TrainLoop& loop) override {
    BELFRY_RETURN_IF_ERROR(record_.Begin(loop, "plateau/" + parameter_.name));
    return parameter_.get(loop.trainer()).status();
  }
  absl::Status Trigger(TrainLoop& loop) override {
    if (parameter_.is_rising) {
      BELFRY_ASSIGN_OR_RETURN(const bool warms_up, parameter_.is_rising(loop.trainer()));
      if (warms_up) return absl::OkStatus();
    }
    BELFRY_RETURN_IF_ERROR(record_.Observe(loop).status());
    if (!record_.IsStaleFor(options_.patience)) return absl::OkStatus();
    record_.ForgetStaleness();
    BELFRY_ASSIGN_OR_RETURN(const double now, parameter_.get(loop.trainer()));
    const double next = std::max(now * options_.factor, std::min(now, options_.minimum));
    // Scaling reaches the minimum only to within rounding.
    if (std::abs(next - now) <= 1e-12 * std::abs(now)) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(parameter_.scale ? parameter_.scale(loop.trainer(), next / now)
                                            : parameter_.set(loop.trainer(), next));
    internal::LogChange(parameter_, next, loop.step());
    return absl::OkStatus();
  }

 private:
  Hyperparameter parameter_;
  Record record_;
  PlateauOptions options_;
};

}  // namespace

CallbackPtr BestSaver(Watch watch) { return std::make_shared<Best>(std::move(watch)); }

CallbackPtr EarlyStopping(Watch watch, int patience) {
  return std::make_shared<EarlyStop>(std::move(watch), patience);
}

CallbackPtr PlateauSetter(Hyperparameter parameter, Watch watch, PlateauOptions options) {
  return std::make_shared<Plateau>(std::move(parameter), std::move(watch), options);
}

}  // namespace belfry
