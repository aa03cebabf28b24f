#include "belfry/trainers/train_step.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/strip.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/trainers/step_builder.h"

namespace belfry {
namespace {

using internal::Fail;
using internal::Quoted;

void CheckCost(const Output& cost) {
  internal::RequireCurrent(cost);
  if (cost.rank() == 0 && IsFloat(cost.dtype())) return;
  Fail("a cost must be a float scalar, not ", cost.type(), ". Take its Mean or Sum.");
}

void CheckGradients(const std::vector<VariableGradient>& gradients) {
  if (gradients.empty()) Fail("there is no gradient to apply");
  std::set<int> seen;
  for (const auto& [variable, gradient] : gradients) {
    internal::RequireCurrent(variable);
    if (!gradient || gradient.type() != variable.type()) {
      Fail(Quoted(variable.name()), " needs a gradient of ", variable.type());
    }
    internal::RequireCurrent(gradient);
    if (!seen.insert(variable.id()).second) {
      Fail(Quoted(variable.name()), " has two gradients; average or add them first");
    }
  }
}

// An update would reach only the first tower's.
void RefuseCopies(const internal::GraphData& graph) {
  for (int id = 0; id < graph.num_variables(); ++id) {
    if (const Variable variable(&graph, id); variable.primary() != variable) {
      Fail("a step by hand needs towers that share their variables, but ", Quoted(variable.name()),
           " is a copy");
    }
  }
}

// The innermost that holds them all. Averaged weights take the statistics in it along.
std::vector<std::string> CommonScope(const std::vector<VariableGradient>& gradients) {
  std::string scope = gradients[0].variable.name();
  const auto lies_within = [&](const VariableGradient& entry) {
    return IsInScope(entry.variable.name(), scope);
  };
  do {
    const size_t slash = scope.rfind('/');
    if (slash == std::string::npos) return {};
    scope.resize(slash);
  } while (!std::ranges::all_of(gradients, lies_within));
  return {scope};
}

}  // namespace

Output GlobalStep(Location location) {
  const CallSite site(location);
  const internal::BuildState& state = internal::CurrentState();
  return internal::GlobalStepVariable(state.setter ? state.setter->PlaceOp() : state.device).Read();
}

std::vector<Variable> TrainableVariables(std::string_view scope, Location location) {
  const CallSite site(location);
  const internal::GraphData& graph = internal::CurrentGraph();
  std::vector<Variable> found;
  for (int id = 0; id < graph.num_variables(); ++id) {
    const Variable variable(&graph, id);
    if (variable.role() == VariableRole::kTrainable && variable.primary() == variable &&
        IsInScope(variable.name(), scope)) {
      found.push_back(variable);
    }
  }
  if (found.empty()) Fail("the scope ", Quoted(scope), " holds no trainable variable");
  return found;
}

CostGradients ComputeGradients(const Output& cost, const std::vector<Variable>& variables,
                               Location location) {
  const CallSite site(location);
  CheckCost(cost);
  const std::vector<Output> gradients = Gradients(cost, variables);
  CostGradients result{cost};
  for (size_t i = 0; i < variables.size(); ++i) {
    if (gradients[i]) result.gradients.push_back({variables[i], gradients[i]});
  }
  if (result.gradients.empty()) {
    Fail("no gradient flows to any of the ", variables.size(), " variables from the cost, ",
         cost.node().Describe());
  }
  return result;
}

CostGradients AverageGradients(const std::vector<CostGradients>& towers, Location location) {
  const CallSite site(location);
  if (towers.empty()) Fail("there are no gradients to average");
  std::vector<Output> costs;
  std::map<int, std::vector<Output>> terms;  // By variable.
  for (const CostGradients& tower : towers) {
    CheckCost(tower.cost);
    CheckGradients(tower.gradients);
    costs.push_back(tower.cost);
    for (const auto& [variable, gradient] : tower.gradients) {
      terms[variable.id()].push_back(gradient);
    }
  }
  const auto mean = [&](const std::vector<Output>& values, const DeviceName& device) {
    const DeviceScope beside(device);
    return AddN(values) * (1.0 / static_cast<double>(towers.size()));
  };
  CostGradients result{mean(costs, costs[0].device())};
  for (const auto& [id, gradients] : terms) {
    const Variable variable(&internal::CurrentGraph(), id);
    result.gradients.push_back({variable, mean(gradients, variable.device())});
  }
  return result;
}

TrainStep::TrainStep() = default;
TrainStep::TrainStep(TrainStep&&) noexcept = default;
TrainStep& TrainStep::operator=(TrainStep&&) noexcept = default;
TrainStep::~TrainStep() = default;

internal::StepBuilder& TrainStep::builder() {
  if (!builder_) {
    const internal::GraphData& graph = internal::CurrentGraph();
    if (graph.num_variables() == 0) Fail("build the towers before their step");
    builder_ = std::make_unique<internal::StepBuilder>(graph.variable(0).device);
  }
  internal::RequireCurrent(builder_->global_step());
  return *builder_;
}

Operation TrainStep::ApplyGradients(const Optimization& optimization,
                                    const CostGradients& gradients, std::string_view name,
                                    Location location) {
  const CallSite site(location);
  CheckCost(gradients.cost);
  CheckGradients(gradients.gradients);
  RefuseCopies(internal::CurrentGraph());
  std::vector<Objective> objectives = builder().objectives();
  objectives.push_back({.name = std::string(absl::StripSuffix(name, "_op")),
                        .scopes = CommonScope(gradients.gradients),
                        .optimization = optimization,
                        .op_name = std::string(name)});
  internal::CompleteObjectives(objectives);

  // Only the op waits for them. Asking for the rate must not train.
  std::vector<Operation> before;
  for (const int id : internal::CurrentState().control_inputs) {
    before.emplace_back(&internal::CurrentGraph(), id);
  }
  const auto cost = [&] { return gradients.cost; };
  const auto rounds = [&] { return std::vector<internal::Round>{{gradients.gradients}}; };
  return builder().Add(objectives.back(), cost, rounds, {builder().device()}, before).apply;
}

Operation TrainStep::Minimize(const Optimization& optimization, const Output& cost,
                              const std::vector<Variable>& variables, std::string_view name,
                              Location location) {
  CostGradients gradients;
  {
    internal::StateGuard state;
    state->control_inputs.clear();
    state->name_scope = absl::StrCat("optimize/", absl::StripSuffix(name, "_op"), "/");
    state->setter = nullptr;
    if (cost) state->device = cost.device();
    gradients = ComputeGradients(cost, variables, location);
  }
  return ApplyGradients(optimization, gradients, name, location);
}

void TrainStep::AlsoRun(const Operation& operation, Location location) {
  const CallSite site(location);
  internal::RequireCurrent(operation);
  builder().AlsoRun(operation);
}

}  // namespace belfry
