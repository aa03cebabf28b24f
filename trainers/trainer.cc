#include "belfry/trainers/trainer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_notes.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/layer_internal.h"
#include "belfry/trainers/batch_split.h"
#include "belfry/trainers/omissions.h"
#include "belfry/trainers/phases.h"
#include "belfry/trainers/tower_devices.h"
#include "belfry/trainers/trainer_parts.h"

namespace belfry {
namespace {

using internal::ObjectiveNodes;
using internal::Quoted;

internal::InferenceSet TakeStored(std::vector<internal::InferenceSet>& sets,
                                  const DeviceList& devices, const InferenceOptions& options) {
  const auto found = std::ranges::find_if(sets, [&](const internal::InferenceSet& set) {
    return set.towers.size() == devices.size() && set.averaged_weights == options.averaged_weights;
  });
  if (found == sets.end()) {
    internal::Fail(
        "the stored graph has no such inference towers, and only its model can add them");
  }
  internal::InferenceSet set = std::move(*found);
  sets.erase(found);
  return set;
}

bool HasCollectivesFrom(int first_node, const Graph& graph) {
  const std::deque<internal::Node>& nodes = graph.data().nodes();
  return std::any_of(nodes.begin() + first_node, nodes.end(), [](const internal::Node& node) {
    return node.op->kind == OpKind::kCollective;
  });
}

std::vector<TowerHandle> TrainingTowersOf(const TowerFunc& function, const Graph& graph) {
  std::vector<TowerHandle> towers;
  for (const TowerHandle& tower : function.towers()) {
    if (!tower.is_training || tower.graph != &graph.data()) continue;
    if (std::ranges::count(towers, tower.name, &TowerHandle::name) > 0) {
      internal::Fail("two towers are called ", Quoted(tower.name));
    }
    if (tower.costs.empty() || std::ranges::count(tower.costs, Output()) > 0) {
      internal::Fail("the tower ", Quoted(tower.name), " must return its costs");
    }
    towers.push_back(tower);
  }
  if (towers.empty()) internal::Fail("the function has built no training tower in this graph");
  return towers;
}

}  // namespace

class Trainer::Impl : public internal::TrainerParts {
 public:
  Impl(TowerFunc function, std::vector<Objective> goals, TrainerOptions options)
      : TrainerParts{.inputs = function.inputs(),
                     .objectives = std::move(goals),
                     .schedule = options.schedule},
        tower(std::move(function)),
        session(NewSession(graph, options.session)) {
    if (options.session.cluster != nullptr) options.replication = Replication::kCopied;
    replication = options.replication;
    devices = options.devices;
    const GraphScope scope(graph);
    internal::CompleteObjectives(objectives);
    const ArgScope<internal::FrozenLayers> frozen({options.freeze});
    {
      std::optional<AdaptiveAugmentation> ada;
      if (options.ada) ada.emplace(*options.ada);
      towers = BuildOnTowers(*tower, devices,
                             {.replication = replication, .batch_size = options.batch_size});
      if (ada) ada->RequireUsed();
    }
    for (const TowerHandle& each : towers) internal::NameCosts(each, objectives);
    Log(DescribeVariables(graph));
    nodes = internal::BuildTrainingGraph(graph, towers, objectives, options);
    Record();
  }

  Impl(Graph built, TowerFunc function, internal::StepBuilder& step, const SessionOptions& options,
       Schedule order)
      : TrainerParts{
            .inputs = function.inputs(), .objectives = step.objectives(), .schedule = order},
        graph(std::move(built)),
        tower(std::move(function)),
        session(NewSession(graph, options)),
        is_by_hand(true) {
    const GraphScope scope(graph);
    internal::RequireCurrent(step.global_step());
    towers = TrainingTowersOf(*tower, graph);
    devices = internal::DevicesOf(towers);
    Log(DescribeVariables(graph));
    nodes = step.Finish(towers[0], schedule);
    Record();
  }

  Impl(Graph stored, TrainerParts parts, const SessionOptions& options)
      : TrainerParts(std::move(parts)),
        graph(std::move(stored)),
        devices(internal::DevicesOf(towers)),
        session(NewSession(graph, options)) {
    for (const Objective& objective : objectives) losses.push_back({objective.loss_name});
  }

  absl::StatusOr<int64_t> GlobalStep() {
    BELFRY_RETURN_IF_ERROR(session.Get(nodes.global_step, step_value_));
    const int64_t step = step_value_.values<int64_t>()[0];
    if (step < 0 || step > kMaxStep) return Invalid("the global step cannot be ", step);
    return step;
  }

  absl::Status Step(BatchSource next_batch, std::span<const Output> fetches,
                    const BatchPreview& preview) {
    BELFRY_ASSIGN_OR_RETURN(const int64_t step, GlobalStep());
    fetched = {};
    due_.clear();
    for (size_t i = 0; i < objectives.size(); ++i) {
      if (internal::RunsIn(objectives[i], step + 1)) due_.push_back(i);
    }
    // A step with nothing due still takes a batch, so that what is fetched cannot move the data.
    const size_t runs = schedule == Schedule::kAlternating ? std::max<size_t>(due_.size(), 1) : 1;
    for (size_t run = 0; run < runs; ++run) {
      const std::span<const size_t> chosen =
          runs == 1 ? std::span(due_) : std::span(due_).subspan(run, 1);
      Request(chosen, step);
      request_.run_count = step * std::ssize(objectives) + static_cast<int64_t>(run);
      if (run + 1 == runs) {
        request_.targets.push_back(nodes.advance);
        request_.fetches.insert(request_.fetches.end(), fetches.begin(), fetches.end());
      }
      BELFRY_RETURN_IF_ERROR(next_batch(batch_));
      // What is wrong with it is told when its turn comes.
      const Datapoint* const upcoming = preview && internal::HasGpus(devices) ? preview() : nullptr;
      if (upcoming == nullptr || !Split(*upcoming, request_.next_feeds).ok()) {
        request_.next_feeds.clear();
      }
      std::vector<Tensor>& results = results_[request_.fetches.size()];
      BELFRY_RETURN_IF_ERROR(RunOnBatch(step, results));
      for (size_t i = 0; i < chosen.size(); ++i) losses[chosen[i]].value = results[i].At(0);
      fetched = std::span(results).subspan(chosen.size());
    }
    return absl::OkStatus();
  }

  // Checks the batch, and gives the samples of the global one.
  absl::StatusOr<int64_t> Count(const Datapoint& batch) const {
    BELFRY_ASSIGN_OR_RETURN(
        int64_t samples, internal::CountSamples(batch, inputs, std::ssize(towers), takes_pixels));
    if (batch.size() < inputs.size()) {
      return Invalid("the batch has nothing for the input ", Quoted(inputs[batch.size()].name));
    }
    if (own_rows && std::exchange(samples, own_rows->samples()) != own_rows->rows()) {
      return Invalid("the batch must hold the ", own_rows->rows(), " samples of this process");
    }
    if (samples < std::ssize(towers)) {
      return Invalid(towers.size(), " towers are more than the ", samples,
                     " samples in the batch; each tower needs at least one");
    }
    return samples;
  }

  absl::StatusOr<const ObjectiveNodes*> NodesOf(std::string_view objective) const {
    std::vector<std::string> names;
    for (size_t i = 0; i < objectives.size(); ++i) {
      if (objectives[i].name == objective) return &nodes.objectives[i];
      names.push_back(objectives[i].name);
    }
    return Invalid("there is no objective ", Quoted(objective), "; the nearest is ",
                   Quoted(internal::Nearest(objective, names)));
  }

  Graph graph;
  std::optional<TowerFunc> tower;  // A stored graph has none.
  DeviceList devices;
  Replication replication = Replication::kShared;
  Session session;
  bool is_by_hand = false;  // Its towers' costs are then not those of its objectives.
  std::vector<Feed> fed;
  std::vector<Loss> losses;
  std::span<const Tensor> fetched;
  std::vector<Output> probe;
  std::vector<Tensor> probed;
  int64_t samples_seen = 0;
  bool takes_pixels = false;
  std::optional<internal::PartialBatches> own_rows;
  int inference_sets = 0;
  std::vector<internal::InferenceSet> stored_sets;  // That have not been handed out.

 private:
  static constexpr int64_t kMaxStep = int64_t{1} << 53;  // Schedules count in f64.

  void Record() {
    for (Summary& summary : std::exchange(graph.data().notes().processor_summaries, {})) {
      internal::AppendSummary(std::move(summary), towers[0].summaries);
    }
    internal::RecordTrainer(*this, graph.data());
    internal::RecordUnsynchronizedNorms(towers.back(), graph.data());
    for (const Objective& objective : objectives) losses.push_back({objective.loss_name});
  }

  void Request(std::span<const size_t> chosen, int64_t step) {
    request_.fetches.clear();
    request_.targets.clear();
    for (const size_t i : chosen) {
      const ObjectiveNodes& own = nodes.objectives[i];
      request_.fetches.push_back(own.loss);
      const bool updates = internal::AccumulatedRuns(objectives[i].optimization, step + 1) == 0;
      request_.targets.push_back(updates ? own.apply : own.accumulate);
    }
  }

  // A run that starts so is refused. Later it may be the short batch at the end of an epoch.
  absl::Status CheckTowersOfOneSample(int64_t step) {
    const absl::Status status =
        internal::CheckUnsynchronizedNorms(session, request_.feeds, std::ssize(towers));
    if (absl::IsFailedPrecondition(status) && step > 0) {
      Log(absl::StrCat("Warning: ", status.message()));
    } else {
      BELFRY_RETURN_IF_ERROR(status);
    }
    has_checked_one_sample_ = true;
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Split(const Datapoint& batch, std::vector<Feed>& feeds) {
    BELFRY_ASSIGN_OR_RETURN(const int64_t samples, Count(batch));
    if (own_rows) {
      BELFRY_RETURN_IF_ERROR(own_rows->Split(batch, towers, feeds));
    } else {
      internal::SplitBatch(batch, samples, towers, feeds);
    }
    for (Feed& feed : feeds) feed.is_pixels = feed.value.dtype() != feed.node.dtype();
    return samples;
  }

  absl::Status RunOnBatch(int64_t step, std::vector<Tensor>& results) {
    BELFRY_ASSIGN_OR_RETURN(const int64_t samples, Split(batch_, request_.feeds));
    request_.feeds.insert(request_.feeds.end(), fed.begin(), fed.end());
    if (samples < 2 * std::ssize(towers) && !has_checked_one_sample_) {
      BELFRY_RETURN_IF_ERROR(CheckTowersOfOneSample(step));
    }
    if (!probe.empty()) {
      BELFRY_ASSIGN_OR_RETURN(probed, session.Run({.fetches = std::exchange(probe, {}),
                                                   .feeds = request_.feeds,
                                                   .run_count = request_.run_count}));
    }
    samples_seen += samples;
    absl::Status status = session.Run(request_, results);
    request_.next_feeds.clear();
    if (absl::IsOutOfRange(status)) {
      const absl::Status origin = session.FindNonFinite(request_);
      if (absl::IsOutOfRange(origin) && origin != status) {
        status = absl::OutOfRangeError(
            absl::StrCat(status.message(), "\nIt began at ", origin.message()));
      }
    }
    request_.feeds.clear();  // Lets the source reuse the batch's memory.
    return status;
  }

  bool has_checked_one_sample_ = false;
  Tensor step_value_;
  std::vector<size_t> due_;
  Datapoint batch_;
  RunRequest request_;
  // By their number, so that runs that take turns do not allocate them again.
  std::map<size_t, std::vector<Tensor>> results_;
};

Trainer::Trainer(TowerFunc tower, std::vector<Objective> objectives, const TrainerOptions& options,
                 Location location) {
  const CallSite site(location);
  impl_ = std::make_unique<Impl>(std::move(tower), std::move(objectives), options);
}

Trainer::Trainer(const Graph& graph, TowerFunc tower, TrainStep step, const SessionOptions& session,
                 Schedule schedule, Location location) {
  const CallSite site(location);
  if (!step.builder_ || step.builder_->objectives().empty()) {
    internal::Fail("the step minimizes nothing");
  }
  impl_ = std::make_unique<Impl>(graph, std::move(tower), *step.builder_, session, schedule);
}

Trainer::Trainer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

absl::StatusOr<Trainer> Trainer::FromGraph(const Graph& graph, const DeviceList& devices,
                                           const SessionOptions& session) {
  BELFRY_ASSIGN_OR_RETURN(internal::TrainerParts parts, internal::ReadTrainer(graph));
  BELFRY_ASSIGN_OR_RETURN(auto sets, internal::ReadInferenceSets(graph, parts));
  if (!devices.empty()) {
    BELFRY_RETURN_IF_ERROR(
        internal::MoveTowers(internal::DevicesOf(parts.towers), devices, graph.data()));
  }
  Trainer trainer(std::make_unique<Impl>(graph, std::move(parts), session));
  trainer.impl_->stored_sets = std::move(sets);
  return trainer;
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

const Graph& Trainer::graph() const { return impl_->graph; }
Session& Trainer::session() { return impl_->session; }
const InputSpecs& Trainer::inputs() const { return impl_->inputs; }
int64_t Trainer::samples_seen() const { return impl_->samples_seen; }
const std::vector<TowerHandle>& Trainer::towers() const { return impl_->towers; }
const std::vector<Objective>& Trainer::objectives() const { return impl_->objectives; }
std::span<const Loss> Trainer::losses() const { return impl_->losses; }
std::span<const Tensor> Trainer::fetched() const { return impl_->fetched; }
absl::StatusOr<int64_t> Trainer::global_step() { return impl_->GlobalStep(); }

absl::Status Trainer::Step(BatchSource next_batch, std::span<const Output> fetches,
                           const BatchPreview& preview) {
  try {
    return impl_->Step(next_batch, fetches, preview);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }
}

absl::Status Trainer::Step(const Datapoint& batch, std::span<const Output> fetches) {
  const auto same = [&batch](Datapoint& next) {
    next = batch;
    return absl::OkStatus();
  };
  return Step(BatchSource(same), fetches);
}

absl::Status Trainer::CheckBatch(const Datapoint& batch) const {
  return impl_->Count(batch).status();
}

void Trainer::SetFeed(const Output& placeholder, Tensor value) {
  std::erase_if(impl_->fed, [&](const Feed& feed) { return feed.node == placeholder; });
  impl_->fed.push_back({placeholder, std::move(value)});
}

void Trainer::Probe(std::vector<Output> values) { impl_->probe = std::move(values); }
std::span<const Tensor> Trainer::probed() const { return impl_->probed; }

void Trainer::TakePixelsAsBytes() { impl_->takes_pixels = true; }

absl::StatusOr<RowRange> Trainer::TakeOnlyOwnRows(int64_t batch_size) {
  const auto towers = std::ssize(impl_->towers);
  if (batch_size < towers)
    return Invalid(towers, " towers need more than ", batch_size, " samples");
  int64_t first = towers;
  int64_t end = 0;
  for (int64_t tower = 0; tower < towers; ++tower) {
    BELFRY_ASSIGN_OR_RETURN(const bool is_local, session().IsLocal(impl_->devices[tower]));
    if (!is_local) continue;
    first = std::min(first, tower);
    end = tower + 1;
  }
  if (end == 0) return Invalid("this process holds none of the ", towers, " towers");
  const RowRange rows = internal::RowsOfTowers(batch_size, towers, first, end);
  impl_->own_rows.emplace(batch_size, rows);
  return rows;
}

absl::StatusOr<double> Trainer::learning_rate(std::string_view objective) {
  BELFRY_ASSIGN_OR_RETURN(const ObjectiveNodes* nodes, impl_->NodesOf(objective));
  BELFRY_ASSIGN_OR_RETURN(
      const std::vector<Tensor> rate,
      session().Run({.fetches = {nodes->rate}, .feeds = impl_->fed, .run_count = 0}));
  return rate[0].At(0);
}

absl::Status Trainer::CheckRatesUpTo(int64_t steps) {
  BELFRY_ASSIGN_OR_RETURN(const int64_t done, global_step());
  for (size_t i = 0; i < objectives().size(); ++i) {
    const ObjectiveNodes& nodes = impl_->nodes.objectives[i];
    const int64_t end = std::min(steps, objectives()[i].optimization.end_step);
    // The step at which the rate arrives at 0 is still a part of the decay.
    if (!nodes.rate_ends_at || end - 1 <= *nodes.rate_ends_at || end <= done) continue;
    BELFRY_ASSIGN_OR_RETURN(const Tensor chosen, session().Get(nodes.rate_override));
    if (chosen.At(0) >= 0) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "the learning rate of the objective ", Quoted(objectives()[i].name),
        " decays to 0 at step ", *nodes.rate_ends_at, ", so the steps from there to ", end,
        " would train nothing. Raise the decay's steps to ", end, ", or its end above 0."));
  }
  return absl::OkStatus();
}

absl::Status Trainer::SetLearningRate(std::string_view objective, double rate) {
  BELFRY_ASSIGN_OR_RETURN(const ObjectiveNodes* nodes, impl_->NodesOf(objective));
  if (!std::isfinite(rate) || rate < 0) {
    return Invalid("a learning rate must be 0 or more, not ", rate);
  }
  return session().Set(nodes->rate_override, Tensor::Scalar(rate, kF64));
}

Inference Trainer::BuildInference(const InferenceOptions& options, Location location) {
  const CallSite site(location);
  const DeviceList devices =
      options.devices.empty() ? DeviceList{impl_->devices[0]} : options.devices;
  if (!impl_->tower) {
    internal::InferenceSet stored = TakeStored(impl_->stored_sets, devices, options);
    return {session(), inputs(), std::move(stored.towers), std::move(stored.single)};
  }

  const GraphScope scope(impl_->graph);
  const RemapVariables::Getter average = [&](Variable variable, Output value) {
    const CallSite here(location);
    return options.averaged_weights
               ? internal::AveragedWeight(impl_->nodes.averages, variable, value)
               : value;
  };
  const RemapVariables averaged(average);
  internal::StateGuard state;
  state->statistics_getter = &average;
  const auto build = [&](std::string prefix, const DeviceList& on) {
    std::vector<TowerHandle> towers = BuildOnTowers(
        *impl_->tower, on,
        {.prefix = std::move(prefix),
         .training = false,
         .replication = on == impl_->devices ? impl_->replication : Replication::kShared});
    if (impl_->is_by_hand) return towers;
    for (const TowerHandle& tower : towers) internal::NameCosts(tower, impl_->objectives);
    return towers;
  };
  const int index = impl_->inference_sets++;
  const std::string prefix = index == 0 ? "inference" : absl::StrCat("inference", index, "_");
  const int first_node = impl_->graph.num_nodes();
  internal::InferenceSet set{build(prefix, devices), options.averaged_weights};
  if (devices.size() > 1 && HasCollectivesFrom(first_node, impl_->graph)) {
    set.single = build("single_" + prefix, {devices[0]})[0];
  }
  internal::RecordInference(index, set, impl_->graph.data());
  return {session(), inputs(), std::move(set.towers), std::move(set.single)};
}

}  // namespace belfry
