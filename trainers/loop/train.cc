#include "belfry/trainers/loop/train.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <optional>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/graph_file.h"
#include "belfry/runtime/agreement.h"
#include "belfry/runtime/cluster.h"
#include "belfry/trainers/loop/checkpoint_writer.h"
#include "belfry/trainers/loop/phases.h"
#include "belfry/trainers/loop/signals.h"

namespace belfry {
namespace {

using Clock = std::chrono::steady_clock;
using Hook = absl::Status (Callback::*)(TrainLoop&);

// The totals at one moment. A Pace is the difference of two.
struct Mark {
  Clock::time_point time;
  int64_t step = 0;
  int64_t samples = 0;
  double input_seconds = 0;
};

class Loop final : public TrainLoop {
 public:
  Loop(Trainer& trainer, InputSource& input, RunFolder& folder, const TrainOptions& options)
      : trainer_(trainer),
        input_(input),
        folder_(folder),
        options_(options),
        cluster_(trainer.session().options().cluster),
        steps_per_epoch_(options.steps_per_epoch > 0
                             ? options.steps_per_epoch
                             : std::max<int64_t>(input.flow().epoch_size(), 1)),
        writer_(folder.path(), options.keep_checkpoints) {}

  absl::StatusOr<TrainResult> Run() {
    BELFRY_RETURN_IF_ERROR(SetupGraph());
    BELFRY_RETURN_IF_ERROR(Restore());
    if (resumed_ && step_ >= options_.steps) return TrainResult{step_};
    if (options_.handle_signals) signals_.emplace();
    BELFRY_RETURN_IF_ERROR(Begin());
    absl::Status status = RunSteps();
    if (status.ok()) status = Finish();
    status.Update(writer_.Wait());
    BELFRY_RETURN_IF_ERROR(status);
    return TrainResult{step_, signal_};
  }

  Trainer& trainer() override { return trainer_; }
  const std::filesystem::path& folder() const override { return folder_.path(); }
  bool is_chief() const override { return IsChief(cluster_); }
  int64_t step() const override { return step_; }
  int64_t last_step() const override { return options_.steps; }
  int64_t steps_per_epoch() const override { return steps_per_epoch_; }
  bool is_logged_step() const override {
    return step_ % options_.log_every == 0 || step_ == options_.steps;
  }
  Pace pace() const override { return PaceSince(older_mark_); }

  size_t Fetch(const Output& value) override {
    const size_t index = std::ranges::find(fetches_, value) - fetches_.begin();
    if (index == fetches_.size()) fetches_.push_back(value);
    return index;
  }

  double& Remember(std::string_view name, double initial) override {
    std::string key(name);
    for (int i = 1; state_.contains(key); ++i) key = absl::StrCat(name, "_", i);
    const auto restored = restored_state_.find(key);
    return state_[key] = restored == restored_state_.end() ? initial : restored->second;
  }
  double& Gauge(std::string_view name) override {
    double& value = Remember(name, NAN);
    gauges_.emplace_back(name, &value);
    return value;
  }

  void PutScalar(std::string_view name, double value, bool printed) override {
    std::erase_if(record_.scalars, [&](const auto& scalar) { return scalar.name == name; });
    record_.scalars.push_back({std::string(name), value, printed});
  }
  void PutImage(std::string_view name, Tensor pixels) override {
    record_.images.emplace_back(name, std::move(pixels));
  }
  void PutHistogram(std::string_view name, Tensor values) override {
    record_.histograms.emplace_back(name, std::move(values));
  }

  absl::StatusOr<double> Metric(std::string_view name) const override {
    std::vector<std::string> names;
    for (const auto& [gauge, value] : gauges_) {
      if (gauge == name) return *value;
      names.push_back(gauge);
    }
    for (const StepRecord::Scalar& scalar : record_.scalars) {
      if (scalar.name == name) return scalar.value;
      names.push_back(scalar.name);
    }
    return absl::NotFoundError(absl::StrCat("there is no metric ", internal::Quoted(name),
                                            " in this step; the nearest is ",
                                            internal::Quoted(internal::Nearest(name, names))));
  }

  void SaveCheckpoint() override { save_.numbered = true; }
  void SaveAsBest() override { save_.best = true; }
  void Stop() override { stopped_ = true; }
  bool is_interrupted() const override { return signal_ != 0; }

 private:
  absl::Status CallAll(Hook hook) {
    for (const CallbackPtr& callback : options_.callbacks) {
      BELFRY_RETURN_IF_ERROR((*callback.*hook)(*this));
    }
    return absl::OkStatus();
  }

  absl::Status SetupGraph() {
    try {
      const GraphScope scope(trainer_.graph());
      return CallAll(&Callback::SetupGraph);
    } catch (const GraphError& error) {
      return Invalid(error.what());
    }
  }

  absl::Status Restore() {
    if (std::optional<Checkpoint> from = std::exchange(folder_.resume_point(), std::nullopt)) {
      const std::string file = CheckpointPath(folder(), from->step).string();
      if (from->seed != options_.seed) {
        return absl::FailedPreconditionError(
            absl::StrCat(file, " is of a run with the seed ", from->seed, ", not ", options_.seed));
      }
      BELFRY_RETURN_IF_ERROR(WithContext(RestoreVariables(*from, trainer_.session()), file));
      input_.Seek(from->data_position);
      restored_state_ = std::move(from->state);
      resumed_ = true;
      Log(from->step < options_.steps ? absl::StrCat("Resuming from ", file, ".")
                                      : absl::StrCat("The run is already at step ", from->step,
                                                     "; nothing is left to do."));
    }
    BELFRY_ASSIGN_OR_RETURN(step_, trainer_.global_step());
    first_step_ = step_;
    return absl::OkStatus();
  }

  absl::Status Begin() {
    // The losses come first among the gauges.
    for (const Loss& loss : trainer_.losses()) Gauge(loss.name);
    BELFRY_RETURN_IF_ERROR(CallAll(&Callback::BeforeTrain));
    if (!is_chief()) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(SaveGraph(trainer_.graph(), folder() / "graph.pb"));
    for (const MonitorPtr& monitor : options_.monitors) {
      BELFRY_RETURN_IF_ERROR(monitor->Begin(*this));
    }
    return absl::OkStatus();
  }

  // A step's record and checkpoint wait until it is known not to be the last: Finish() adds to
  // those of the last.
  absl::Status RunSteps() {
    while (true) {
      if (signals_ && step_ < options_.steps && !stopped_) signal_ = signals_->received();
      BELFRY_RETURN_IF_ERROR(PoolRequests());
      if (step_ >= options_.steps || stopped_ || signal_ != 0) return absl::OkStatus();
      absl::Status status = Publish();
      // The first step, which plans and fills the queue, would distort the pace.
      if (step_ <= first_step_ + 1) older_mark_ = newer_mark_ = Now();
      if (status.ok()) status = RunStep();
      BELFRY_RETURN_IF_ERROR(WithContext(status, "step ", step_));
    }
  }

  // What was asked of one process, all do.
  absl::Status PoolRequests() {
    if (cluster_ == nullptr) return absl::OkStatus();
    const int64_t own = signal_ << 3 | stopped_ << 2 | save_.best << 1 | save_.numbered;
    BELFRY_ASSIGN_OR_RETURN(
        const std::vector<int64_t> all,
        internal::Meet(cluster_->network(),
                       absl::StrCat("ending step ", step_, " of ", options_.steps), own));
    for (const int64_t request : all) {
      signal_ = std::max(signal_, static_cast<int>(request >> 3));
      stopped_ |= (request & 4) != 0;
      save_.best |= (request & 2) != 0;
      save_.numbered |= (request & 1) != 0;
    }
    return absl::OkStatus();
  }

  absl::Status RunStep() {
    const bool begins_epoch = step_ == first_step_ || step_ % steps_per_epoch_ == 0;
    ++step_;
    if (begins_epoch) BELFRY_RETURN_IF_ERROR(CallAll(&Callback::BeforeEpoch));
    fetches_.clear();
    BELFRY_RETURN_IF_ERROR(CallAll(&Callback::BeforeStep));
    BELFRY_RETURN_IF_ERROR(
        trainer_.Step([this](Datapoint& batch) { return NextBatch(batch); }, fetches_));
    NoteLosses();
    BELFRY_RETURN_IF_ERROR(CallAll(&Callback::AfterStep));
    if (step_ % steps_per_epoch_ != 0) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(CallAll(&Callback::AfterEpoch));
    return CallAll(&Callback::Trigger);
  }

  // A loss keeps its value between its objective's runs, and has none outside of their phase.
  void NoteLosses() {
    for (size_t i = 0; i < trainer_.losses().size(); ++i) {
      const Objective& objective = trainer_.objectives()[i];
      double& gauge = *gauges_[i].second;
      if (internal::RunsIn(objective, step_)) gauge = trainer_.losses()[i].value.value_or(NAN);
      if (!internal::IsActive(objective, step_)) gauge = NAN;
    }
  }

  absl::Status NextBatch(Datapoint& batch) {
    absl::StatusOr<std::optional<Datapoint>> next = input_.Next();
    for (; skips_logged_ < input_.skipped().size(); ++skips_logged_) {
      const SkippedSample& sample = input_.skipped()[skips_logged_];
      internal::LogAsRank(
          absl::StrCat("Skipping ", internal::Quoted(sample.name), ": ", sample.reason));
    }
    BELFRY_RETURN_IF_ERROR(next.status());
    if (!next->has_value()) return Invalid("the data has ended; Repeat() it, or take fewer steps");
    batch = **std::move(next);
    return absl::OkStatus();
  }

  absl::Status Publish() {
    BELFRY_RETURN_IF_ERROR(writer_.Poll());
    if (step_ == first_step_) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(WriteRecord(is_logged_step()));
    if (!save_.numbered && !save_.best) return absl::OkStatus();
    BELFRY_ASSIGN_OR_RETURN(Checkpoint checkpoint, Capture());
    const internal::SaveRequest request = std::exchange(save_, {});
    if (is_chief()) writer_.Start(std::move(checkpoint), request);
    return absl::OkStatus();
  }

  absl::Status Finish() {
    if (resumed_ && step_ == first_step_) return CallAll(&Callback::AfterTrain);
    BELFRY_ASSIGN_OR_RETURN(Checkpoint checkpoint, Capture());
    absl::Status status = CallAll(&Callback::AfterTrain);
    status.Update(WriteRecord(step_ > first_step_));
    if (is_chief()) writer_.Start(std::move(checkpoint), {.numbered = true, .best = save_.best});
    if (skips_logged_ > 0) Log(absl::StrCat("Samples skipped: ", skips_logged_, "."));
    return status;
  }

  // Waits for the save before, so that there is never more than one copy of the state.
  absl::StatusOr<Checkpoint> Capture() {
    BELFRY_RETURN_IF_ERROR(writer_.Wait());
    BELFRY_ASSIGN_OR_RETURN(auto variables, CopyVariables(trainer_.session()));
    return Checkpoint{std::move(variables), step_, options_.seed, input_.position(), state_};
  }

  absl::Status WriteRecord(bool with_losses) {
    if (with_losses || !record_.scalars.empty()) {
      std::vector<StepRecord::Scalar> put = std::exchange(record_.scalars, {});
      for (size_t i = 0; i < gauges_.size(); ++i) {
        const auto& [name, value] = gauges_[i];
        std::erase_if(put, [&](const auto& scalar) { return scalar.name == name; });
        if (!std::isnan(*value)) PutScalar(name, *value, i < trainer_.losses().size());
      }
      record_.scalars.insert(record_.scalars.end(), put.begin(), put.end());
      record_.pace = PaceSince(newer_mark_);
      older_mark_ = std::exchange(newer_mark_, Now());
    } else if (record_.images.empty() && record_.histograms.empty()) {
      return absl::OkStatus();
    }
    const StepRecord record = std::exchange(record_, {});
    if (!is_chief()) return absl::OkStatus();
    for (const MonitorPtr& monitor : options_.monitors) {
      BELFRY_RETURN_IF_ERROR(monitor->Write(*this, record));
    }
    return absl::OkStatus();
  }

  Mark Now() const { return {Clock::now(), step_, trainer_.samples_seen(), input_.wait_seconds()}; }

  Pace PaceSince(const Mark& then) const {
    const Mark now = Now();
    const double seconds = std::chrono::duration<double>(now.time - then.time).count();
    if (now.step == then.step || seconds <= 0) return {};
    const bool warm = then.step > first_step_;
    return {.samples_per_second = (now.samples - then.samples) / seconds,
            .seconds_left = seconds / (now.step - then.step) * (options_.steps - now.step),
            .input_share = warm ? (now.input_seconds - then.input_seconds) / seconds : 0};
  }

  Trainer& trainer_;
  InputSource& input_;
  RunFolder& folder_;
  const TrainOptions& options_;
  const Cluster* cluster_;
  const int64_t steps_per_epoch_;

  bool resumed_ = false;
  int64_t first_step_ = 0;
  int64_t step_ = 0;
  bool stopped_ = false;
  int signal_ = 0;
  std::optional<internal::StopSignals> signals_;

  std::map<std::string, double> restored_state_;
  std::map<std::string, double> state_;
  std::vector<std::pair<std::string, double*>> gauges_;
  std::vector<Output> fetches_;
  StepRecord record_;

  size_t skips_logged_ = 0;
  Mark older_mark_;
  Mark newer_mark_;

  internal::SaveRequest save_;
  internal::CheckpointWriter writer_;
};

}  // namespace

absl::StatusOr<TrainResult> Train(Trainer& trainer, InputSource& input, RunFolder& folder,
                                  const TrainOptions& options) {
  if (options.steps < 0 || options.steps_per_epoch < 0 || options.keep_checkpoints < 0 ||
      options.log_every < 1) {
    return Invalid("no count in TrainOptions can be negative, and log_every must be at least 1");
  }
  if (std::ranges::count(options.callbacks, nullptr) +
          std::ranges::count(options.monitors, nullptr) >
      0) {
    return Invalid("a callback or monitor is null");
  }
  return Loop(trainer, input, folder, options).Run();
}

}  // namespace belfry
