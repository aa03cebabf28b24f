#include "belfry/trainers/updates.h"

#include <utility>

#include "belfry/base/text.h"
#include "belfry/graph/build_notes.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/layer_updates.h"
#include "belfry/graph/name_pattern.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/variables.h"
#include "belfry/graph/variables_internal.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/trainers/omissions.h"

namespace belfry::internal {
namespace {

constexpr char kOnFirstTower[] = "the first tower's device";

// Creates the variable on first use. Copy 0 is the one that checkpoints hold.
Variable StateVariable(const std::string& name, int copy, const TensorType& type,
                       const DeviceName& device, std::string placement, double initial,
                       VariableRole role = VariableRole::kTrainerState) {
  GraphData& graph = CurrentGraph();
  std::string own_name = copy == 0 ? name : absl::StrCat("replica", copy, "/", name);
  if (const int id = graph.FindVariable(own_name); id >= 0) return {&graph, id};
  const int primary = copy == 0 ? -1 : graph.FindVariable(name);
  return CreateVariable({std::move(own_name),
                         type,
                         device,
                         role,
                         {.offset = initial},
                         primary,
                         {},
                         std::move(placement)});
}

// The state of one optimizer for one copy of the variables.
class State final : public OptimizerState {
 public:
  State(std::string prefix, int copy, DeviceName device, std::vector<Operation>& writes)
      : prefix_(std::move(prefix)), copy_(copy), device_(std::move(device)), writes_(writes) {}

  Variable Slot(const Variable& variable, std::string_view name, double initial) override {
    return StateVariable(absl::StrCat(prefix_, variable.primary().name(), "/", name), copy_,
                         variable.type(), variable.device(), "beside " + variable.name(), initial);
  }
  Variable Scalar(std::string_view name, double initial) override {
    return StateVariable(absl::StrCat(prefix_, name), copy_, {kF64, {}}, device_,
                         "its optimizer's device", initial);
  }
  void Write(const Variable& variable, Input value) override {
    writes_.push_back(Assign(variable, value));
  }

 private:
  std::string prefix_;
  int copy_;
  DeviceName device_;
  std::vector<Operation>& writes_;
};

class UpdateBuilder {
 public:
  UpdateBuilder(const Objective& objective, const Output& loss, int rounds,
                const OptimizerHome& home, const DeviceList& devices)
      : objective_(objective),
        optimization_(objective.optimization),
        loss_(loss),
        rounds_(rounds),
        prefix_(absl::StrCat("optimize/", objective.name, "/")),
        home_(home),
        devices_(devices) {}

  // Replaces each gradient by its mean over the runs since the last update.
  void Accumulate(std::vector<VariableGradient>& gradients, int copy, int round) {
    RequireFinite(gradients, updates_.accumulate);
    State adding(prefix_, copy, devices_[copy], updates_.accumulate);
    for (auto& [variable, gradient] : gradients) {
      const DeviceScope beside(variable.device());
      const Variable sum = adding.Slot(variable, absl::StrCat("accumulated", round), 0);
      const Output total = sum.Read() + gradient;
      adding.Write(sum, total);
      updates_.apply.push_back(Assign(sum, ZerosLike(total)));
      gradient = total * (1.0 / optimization_.accumulate);
    }
  }

  void Apply(std::vector<VariableGradient>& gradients, int copy, int round) {
    const DeviceScope on_copy(devices_[copy]);
    State state(home_.prefix, copy, devices_[copy], updates_.apply);
    Process(gradients, /*is_shown=*/copy == 0 && round == 0);
    RequireFinite(gradients, updates_.apply);
    const Output rate = optimization_.optimizer->BeginUpdate(home_.rate, state);
    for (const auto& [variable, gradient] : gradients) {
      const DeviceScope beside(variable.device());
      const NameScope named(variable.name());
      state.Write(variable, NewValue(variable, gradient, rate, state));
      if (copy == 0) updated_.try_emplace(variable.id(), variable);
    }
  }

  void MoveAverages(WeightAverages& averages) {
    const Variable count = StateVariable(prefix_ + "averaged_updates", 0, {kF64, {}}, devices_[0],
                                         kOnFirstTower, 0, VariableRole::kModelState);
    const Output n = count.Read();
    const Output decay = Minimum(n / (n + 9), optimization_.average_decay);
    updates_.apply.push_back(Assign(count, n + 1));
    std::map<int, Variable> followed = updated_;
    for (const Variable& statistic : StatisticsOf(CurrentGraph())) {
      if (Covers(objective_, statistic)) followed.emplace(statistic.id(), statistic);
    }
    for (const auto& [id, variable] : followed) {
      const DeviceScope beside(variable.device());
      WeightAverage& average = averages[id];
      average.value = StateVariable(variable.name() + "/EMA", 0, variable.type(), variable.device(),
                                    "beside " + variable.name(), 0, VariableRole::kModelState);
      average.update_counts.push_back(count);
      const Output now = variable.Read();
      const Output old = average.value.Read();
      updates_.apply.push_back(
          Assign(average.value, now + ScaledDifference(old, now, Cast(decay, now.dtype()))));
    }
  }

  Updates Finish() { return std::move(updates_); }

 private:
  static void Scale(std::vector<VariableGradient>& gradients, double factor) {
    for (auto& [variable, gradient] : gradients) {
      const DeviceScope beside(variable.device());
      if (factor != 1) gradient = gradient * factor;
    }
  }

  // A round has only its share of the step's gradient. Processors see it at full size, so that what
  // they add, and the limits that they set, hold for the step and not for each round.
  void Process(std::vector<VariableGradient>& gradients, bool is_shown) const {
    StateGuard state;
    if (is_shown) state->summaries = &CurrentGraph().notes().processor_summaries;
    const int rounds = optimization_.processors.empty() ? 1 : rounds_;
    Scale(gradients, rounds);
    for (const GradientProcessor& process : optimization_.processors) {
      const SourceGuard users_code;
      process(gradients);
    }
    for (const auto& [variable, gradient] : gradients) {
      if (gradient && gradient.type() == variable.type()) continue;
      Fail("a gradient processor gave ", Quoted(variable.name()), " no gradient of ",
           variable.type());
    }
    Scale(gradients, 1.0 / rounds);
  }

  // A sum is finite only if its terms are, so each device checks one number. The loss is among the
  // terms so that its own check comes first, and names it.
  void RequireFinite(const std::vector<VariableGradient>& gradients,
                     std::vector<Operation>& run) const {
    const NameScope named("check");
    std::map<DeviceName, std::vector<Output>> sums;
    for (const auto& [variable, gradient] : gradients) {
      const DeviceScope beside(variable.device());
      sums[variable.device()].push_back(Cast(Sum(gradient), loss_.dtype()));
    }
    for (auto& [device, terms] : sums) {
      const DeviceScope beside(device);
      terms.push_back(loss_);
      run.push_back(CheckFinite(AddN(terms), "the gradient of " + objective_.loss_name));
    }
  }

  double RateMultiplier(const Variable& variable) const {
    for (const auto& [pattern, factor] : optimization_.rate_multipliers) {
      if (NameMatches(variable.primary().name(), pattern)) return factor;
    }
    return 1;
  }

  Output NewValue(const Variable& variable, const Output& gradient, const Output& rate,
                  State& state) const {
    const Optimizer& optimizer = *optimization_.optimizer;
    const auto scaled = [&](const Output& base, double factor) {
      return Cast(factor == 1 ? base : base * factor, variable.dtype());
    };
    const double multiplier = RateMultiplier(variable);
    Output step = optimizer.Step(variable, gradient, scaled(rate, multiplier), state);
    const Output old = variable.Read();
    if (const double decay = optimizer.WeightDecayOf(variable); decay != 0) {
      step = step + scaled(home_.rate, multiplier * decay / rounds_) * old;
    }
    const Output value = old - step;
    if (!optimization_.constraint) return value;
    const SourceGuard users_code;
    return optimization_.constraint(variable.primary(), value);
  }

  const Objective& objective_;
  const Optimization& optimization_;
  Output loss_;
  int rounds_;
  std::string prefix_;
  const OptimizerHome& home_;
  const DeviceList& devices_;
  Updates updates_;
  std::map<int, Variable> updated_;
};

}  // namespace

OptimizerHome::OptimizerHome(const Optimizer& optimizer, std::string name, const Output& step)
    : prefix(std::move(name)),
      rate_override(StateVariable(prefix + "rate_override", 0, {kF64, {}}, step.device(),
                                  kOnFirstTower, kNoOverride)) {
  const Output scheduled = optimizer.learning_rate().At(step);
  if (!scheduled || scheduled.rank() != 0) Fail("a learning rate must be a scalar");
  const Output chosen = rate_override.Read();
  // A negative override is minus a factor on the schedule, which is how a plateau lowers the rate.
  const Output scaled = Cast(scheduled, kF64) * -chosen;
  rate = Identity(Select(Less(chosen, 0), scaled, chosen), "learning_rate");
}

Updates BuildUpdates(const Objective& objective, const Output& loss, std::vector<Round> rounds,
                     const OptimizerHome& home, const DeviceList& devices,
                     WeightAverages& averages) {
  UpdateBuilder builder(objective, loss, static_cast<int>(rounds.size()), home, devices);
  Collection& recorded = CurrentGraph().collections[GradientsKey(objective.name)];
  for (const auto& [variable, gradient] : rounds[0][0]) {
    recorded.nodes.push_back(gradient.id());
    recorded.texts.push_back(variable.name());
  }
  for (int round = 0; round < std::ssize(rounds); ++round) {
    for (int copy = 0; copy < std::ssize(rounds[round]); ++copy) {
      std::vector<VariableGradient>& gradients = rounds[round][copy];
      if (objective.optimization.accumulate > 1) builder.Accumulate(gradients, copy, round);
      builder.Apply(gradients, copy, round);
    }
  }
  if (objective.optimization.average_decay > 0) builder.MoveAverages(averages);
  return builder.Finish();
}

Output AveragedWeight(const WeightAverages& averages, const Variable& variable,
                      const Output& value) {
  const auto found = averages.find(variable.id());
  if (found == averages.end()) return value;
  std::vector<Output> counts;
  for (const Variable& count : found->second.update_counts) counts.push_back(count.Read());
  return Select(Cast(AddN(counts), value.dtype()), found->second.value, value);
}

}  // namespace belfry::internal
