#include "belfry/trainers/loop/train.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <optional>

#include "absl/strings/strip.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/graph_file.h"
#include "belfry/graph/variables.h"
#include "belfry/runtime/cluster/agreement.h"
#include "belfry/runtime/cluster/cluster.h"
#include "belfry/trainers/loop/checkpoint_writer.h"
#include "belfry/trainers/loop/resume.h"
#include "belfry/trainers/loop/signals.h"
#include "belfry/trainers/loop/step_input.h"
#include "belfry/trainers/loop/triggers.h"
#include "belfry/trainers/phases.h"

namespace belfry {
namespace {

using Clock = std::chrono::steady_clock;
using Hook = absl::Status (Callback::*)(TrainLoop&);

// In the state of a checkpoint that was taken amid its step's triggers: how many of them were
// done, and the scalars that those had put. A resumed run makes the rest before its first step.
constexpr char kTriggersDoneKey[] = "loop/triggers_done";
constexpr std::string_view kPutPrefix = "loop/put/";

// The totals at one moment. A Throughput is the difference of two.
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
        batches_(trainer, input),
        writer_(folder, options.keep_checkpoints) {}

  absl::StatusOr<TrainResult> Run() {
    BELFRY_RETURN_IF_ERROR(SetupGraph());
    BELFRY_RETURN_IF_ERROR(Restore());
    if (IsFinishedAlready()) return TrainResult{step_};
    if (options_.handle_signals) signals_.emplace();
    // The losses come first among the gauges.
    for (const Loss& loss : trainer_.losses()) Gauge(loss.name);
    BELFRY_RETURN_IF_ERROR(CallAll(&Callback::BeforeTrain));
    try {
      if (absl::Status failure = RunSteps(); !failure.ok()) return SaveAfter(std::move(failure));
    } catch (...) {
      SaveAfter(absl::UnknownError("an exception")).IgnoreError();
      throw;
    }
    const TrainResult result{step_, signal_};
    BELFRY_RETURN_IF_ERROR(Finish());
    return result;
  }

  Trainer& trainer() override { return trainer_; }
  std::filesystem::path folder() const override { return folder_.path(); }
  bool is_chief() const override { return IsChief(cluster_); }
  int64_t step() const override { return step_; }
  int64_t last_step() const override { return options_.steps; }
  int64_t steps_per_epoch() const override { return steps_per_epoch_; }
  bool is_logged_step() const override {
    return step_ % options_.log_every == 0 || step_ == options_.steps;
  }
  Throughput throughput() const override { return ThroughputSince(older_mark_); }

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

  absl::Status CheckForSignal() override {
    if (!signals_) return absl::OkStatus();
    signal_ = std::max(signal_, signals_->received());
    if (cluster_ != nullptr) {
      BELFRY_ASSIGN_OR_RETURN(
          const std::vector<int64_t> all,
          internal::AllGather(cluster_->network(), "looking for a signal", signal_));
      signal_ = static_cast<int>(std::ranges::max(all));
    }
    return signal_ == 0 ? absl::OkStatus() : absl::CancelledError("a signal has come");
  }

  absl::Status Trigger(Callback& callback) override {
    if (triggers_.are_cut) return absl::OkStatus();
    if (triggers_.done >= triggers_.done_earlier.value_or(0)) {
      const absl::Status status = callback.Trigger(*this);
      // If the callbacks have changed since, the one that puts a watched metric may be passed over.
      const bool lacks_metric = triggers_.done_earlier && absl::IsNotFound(status);
      if (!lacks_metric) BELFRY_RETURN_IF_ERROR(UnlessCut(status));
    }
    if (!triggers_.are_cut) ++triggers_.done;
    return absl::OkStatus();
  }

 private:
  // Of the step at hand.
  struct Triggers {
    bool are_open = false;  // Some may not have been made.
    bool are_cut = false;   // By a signal.
    int64_t done = 0;
    std::optional<int64_t> done_earlier;  // By the start that this one resumes.
  };

  absl::Status UnlessCut(const absl::Status& status) {
    if (signal_ == 0 || !absl::IsCancelled(status)) return status;
    triggers_.are_cut = true;
    return absl::OkStatus();
  }

  absl::Status CallAll(Hook hook) {
    for (const CallbackPtr& callback : options_.callbacks) {
      BELFRY_RETURN_IF_ERROR(UnlessCut((*callback.*hook)(*this)));
    }
    return absl::OkStatus();
  }

  absl::Status SetupGraph() {
    try {
      const GraphScope scope(trainer_.graph());
      // A stored graph has the variables that the callbacks added when its run began.
      const VariableScope again("", folder_.resume_point() ? Reuse::kIfExists : Reuse::kInherit);
      return CallAll(&Callback::SetupGraph);
    } catch (const GraphError& error) {
      return Invalid(error.what());
    }
  }

  absl::Status Restore() {
    batching_ = {
        options_.batch_size > 0 ? options_.batch_size : batches_.SizeOfFirst(options_.seed),
        options_.batches_per_pass > 0 ? options_.batches_per_pass
                                      : std::max<int64_t>(input_.flow().epoch_size(), 1)};
    std::string file;
    if (std::optional<Checkpoint> from = std::exchange(folder_.resume_point(), std::nullopt)) {
      file = from->file.empty() ? CheckpointPath(folder(), from->step) : from->file;
      if (from->seed != options_.seed) {
        return absl::FailedPreconditionError(
            absl::StrCat(file, " is of a run with the seed ", from->seed, ", not ", options_.seed));
      }
      restored_state_ = from->state;
      BELFRY_RETURN_IF_ERROR(trainer_.session().RestoreGpuChoices(restored_state_));
      const absl::StatusOr<int64_t> position =
          internal::Resume(*std::move(from), trainer_, batching_);
      BELFRY_RETURN_IF_ERROR(WithContext(position.status(), file));
      input_.Seek(*position);
      resumed_ = true;
    }
    BELFRY_ASSIGN_OR_RETURN(step_, trainer_.global_step());
    BELFRY_RETURN_IF_ERROR(trainer_.CheckRatesUpTo(options_.steps));
    first_step_ = whole_steps_ = step_;
    position_ = input_.position();
    if (!resumed_) return absl::OkStatus();
    Log(IsFinishedAlready()
            ? absl::StrCat("The run is already at step ", step_, "; nothing is left to do.")
            : absl::StrCat("Resuming from ", file, "."));
    return absl::OkStatus();
  }

  bool IsFinishedAlready() const {
    const bool owes_triggers = restored_state_.contains(kTriggersDoneKey);
    return resumed_ && (step_ > options_.steps || (step_ == options_.steps && !owes_triggers));
  }

  // The first write to the folder.
  absl::Status BeginRecording() {
    if (std::exchange(is_recording_, true) || !is_chief()) return absl::OkStatus();
    const int64_t step = std::exchange(step_, first_step_);
    for (const MonitorPtr& monitor : options_.monitors) {
      BELFRY_RETURN_IF_ERROR(monitor->Begin(*this));
    }
    step_ = step;
    return SaveGraph(trainer_.graph(), folder() / "graph.pb");
  }

  // A step's record and checkpoint wait until it is known not to be the last: Finish() adds to
  // those of the last.
  absl::Status RunSteps() {
    BELFRY_RETURN_IF_ERROR(WithContext(MakeOwedTriggers(), "step ", step_));
    while (true) {
      if (signals_ && step_ < options_.steps && !stopped_) {
        signal_ = std::max(signal_, signals_->received());
      }
      BELFRY_RETURN_IF_ERROR(PoolRequests());
      if (step_ >= options_.steps || stopped_ || signal_ != 0) return absl::OkStatus();
      absl::Status status = Publish();
      // The first step, which plans and fills the queue, would distort the throughput.
      if (step_ <= first_step_ + 1) older_mark_ = newer_mark_ = Now();
      if (status.ok()) status = RunStep();
      BELFRY_RETURN_IF_ERROR(WithContext(status, "step ", step_));
    }
  }

  absl::Status MakeOwedTriggers() {
    const auto done = restored_state_.find(kTriggersDoneKey);
    if (done == restored_state_.end()) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(BeginRecording());
    for (const auto& [key, value] : restored_state_) {
      std::string_view name = key;
      if (absl::ConsumePrefix(&name, kPutPrefix)) PutScalar(name, value, /*printed=*/false);
    }
    older_mark_ = newer_mark_ = Now();
    triggers_ = {.are_open = true, .done_earlier = std::llround(done->second)};
    for (const CallbackPtr& callback : options_.callbacks) {
      BELFRY_RETURN_IF_ERROR(internal::TriggerByStep(*callback, *this));
    }
    SaveCheckpoint();  // So that they are not made yet again.
    return TriggerByEpoch();
  }

  // The last of a step's hooks.
  absl::Status TriggerByEpoch() {
    for (const CallbackPtr& callback : options_.callbacks) {
      if (step_ % steps_per_epoch_ == 0) BELFRY_RETURN_IF_ERROR(Trigger(*callback));
    }
    triggers_.are_open = triggers_.are_cut;
    return absl::OkStatus();
  }

  // What was asked of one process, all do.
  absl::Status PoolRequests() {
    if (cluster_ == nullptr) return absl::OkStatus();
    const int64_t own = signal_ << 3 | stopped_ << 2 | save_.best << 1 | save_.numbered;
    BELFRY_ASSIGN_OR_RETURN(
        const std::vector<int64_t> all,
        internal::AllGather(cluster_->network(),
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
    // Before all else, so that a failure of the input finds the state as the last step left it.
    BELFRY_RETURN_IF_ERROR(batches_.Take(step_));
    if (begins_epoch) BELFRY_RETURN_IF_ERROR(CallAll(&Callback::BeforeEpoch));
    fetches_.clear();
    BELFRY_RETURN_IF_ERROR(CallAll(&Callback::BeforeStep));
    absl::Status status = trainer_.Step([this](Datapoint& batch) { return batches_.Next(batch); },
                                        fetches_, [this] { return input_.Peek(); });
    if (!status.ok()) {
      // These are found before a variable is written. A NaN of the model's own making may have
      // been long in coming, and any other failure may have left some variables updated.
      is_in_doubt_ = !absl::IsInvalidArgument(status) && !absl::IsResourceExhausted(status) &&
                     !(absl::IsOutOfRange(status) && !batches_.AreFinite());
      return status;
    }
    BELFRY_RETURN_IF_ERROR(BeginRecording());
    whole_steps_ = step_;
    position_ = input_.position();
    NoteLosses();
    triggers_ = {.are_open = true};
    BELFRY_RETURN_IF_ERROR(CallAll(&Callback::AfterStep));
    if (step_ % steps_per_epoch_ == 0) BELFRY_RETURN_IF_ERROR(CallAll(&Callback::AfterEpoch));
    return TriggerByEpoch();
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

  absl::Status Publish() {
    BELFRY_RETURN_IF_ERROR(writer_.Poll());
    if (!is_recording_) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(WriteRecord(is_logged_step()));
    if (!save_.numbered && !save_.best) return absl::OkStatus();
    BELFRY_ASSIGN_OR_RETURN(Checkpoint checkpoint, Capture());
    const internal::SaveRequest request = std::exchange(save_, {});
    if (is_chief()) writer_.Start(std::move(checkpoint), request);
    return absl::OkStatus();
  }

  // The checkpoint comes first: what follows may take long, or all the memory.
  absl::Status Finish() {
    if (resumed_ && !is_recording_) return CallAll(&Callback::AfterTrain);
    BELFRY_RETURN_IF_ERROR(BeginRecording());
    BELFRY_ASSIGN_OR_RETURN(Checkpoint checkpoint, Capture());
    const bool is_best = std::exchange(save_, {}).best;
    absl::Status status;
    if (is_chief()) status = writer_.Save(checkpoint, {.numbered = true, .best = is_best});
    if (status.ok()) status = CallAll(&Callback::AfterTrain);
    if (triggers_.are_open) {
      record_.scalars.clear();  // They are in the checkpoint, for the step's one record.
    } else if (triggers_.are_cut) {
      Log("A signal cut short the scores and pictures of the last step, which is saved.");
    }
    status.Update(WriteRecord(!triggers_.are_open && (resumed_ || step_ > first_step_)));
    if (status.ok() && save_.best && is_chief()) {
      for (const auto& [name, value] : state_) checkpoint.state[name] = value;
      status = writer_.Save(checkpoint, {.best = true});
    }
    if (const size_t skipped = input_.skipped().size(); skipped > 0) {
      Log(absl::StrCat("Samples skipped: ", skipped, "."));
    }
    return status;
  }

  // Saves the last whole step if that is sound, and gives the failure.
  absl::Status SaveAfter(absl::Status failure) {
    if (const absl::Status earlier = writer_.Wait(); !earlier.ok()) Log(earlier.message());
    // Saving takes all processes, and the others know of no failure but the input's.
    if (is_in_doubt_ || whole_steps_ == first_step_ ||
        (cluster_ != nullptr && !batches_.has_failed())) {
      return failure;
    }
    step_ = whole_steps_;
    absl::StatusOr<Checkpoint> checkpoint = Capture();
    absl::Status status = checkpoint.status();
    if (status.ok() && is_chief() && !writer_.HasSaved(step_)) {
      // The failure may be a callback's verdict on the weights, so the earlier checkpoints stay.
      status = writer_.Save(*checkpoint, {.numbered = true, .best = save_.best, .prunes = false});
    }
    // A process that ended now would end the chief too.
    if (cluster_ != nullptr)
      status.Update(internal::AllGather(cluster_->network(), "saving").status());
    if (!status.ok()) Log(absl::StrCat("Step ", step_, " is not saved: ", status.message()));
    return failure;
  }

  // Waits for the save before, so that there is never more than one copy of the state.
  absl::StatusOr<Checkpoint> Capture() {
    BELFRY_RETURN_IF_ERROR(writer_.Wait());
    BELFRY_ASSIGN_OR_RETURN(auto variables, CopyVariables(trainer_.session()));
    Checkpoint checkpoint{std::move(variables), step_, options_.seed, position_, state_};
    BELFRY_ASSIGN_OR_RETURN(auto gpu_choices, trainer_.session().GpuChoices());
    checkpoint.state.merge(gpu_choices);
    internal::NoteBatching(batching_, checkpoint);
    internal::NoteAccumulation(trainer_.objectives(), checkpoint);
    BELFRY_RETURN_IF_ERROR(internal::NoteSchedules(trainer_, checkpoint));
    if (triggers_.are_open) {
      checkpoint.state[kTriggersDoneKey] = triggers_.done;
      for (const StepRecord::Scalar& scalar : record_.scalars) {
        checkpoint.state[absl::StrCat(kPutPrefix, scalar.name)] = scalar.value;
      }
    }
    return checkpoint;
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
      record_.throughput = ThroughputSince(newer_mark_);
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

  Throughput ThroughputSince(const Mark& then) const {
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
  internal::StepInput batches_;
  internal::Batching batching_;

  bool resumed_ = false;
  bool is_recording_ = false;
  int64_t first_step_ = 0;
  int64_t step_ = 0;
  int64_t whole_steps_ = 0;  // That the trainer has done.
  int64_t position_ = 0;     // Of the input, after those.
  bool is_in_doubt_ = false;
  Triggers triggers_;
  bool stopped_ = false;
  int signal_ = 0;
  std::optional<internal::StopSignals> signals_;

  std::map<std::string, double> restored_state_;
  std::map<std::string, double> state_;
  std::vector<std::pair<std::string, double*>> gauges_;
  std::vector<Output> fetches_;
  StepRecord record_;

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
