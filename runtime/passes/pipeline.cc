// The order of the passes, and the small ones.
#include <algorithm>
#include <functional>
#include <queue>

#include "belfry/base/status.h"
#include "belfry/runtime/passes/passes.h"

namespace belfry::internal {

absl::StatusOr<Plan> BuildPlan(const GraphData& graph, const RunRequest& request,
                               DeviceSet& devices, const SessionOptions& options,
                               PlanPurpose purpose) {
  BELFRY_ASSIGN_OR_RETURN(Plan plan, Lower(graph, request, devices, options.seed));
  const auto verify = [&](std::string_view pass) {
    return options.plan.verify ? WithContext(VerifyPlan(plan), "after ", pass) : absl::OkStatus();
  };
  const bool optimize = purpose == PlanPurpose::kRun;
  const bool tune = optimize && devices.has_gpus();
  const bool has_owners = tune && devices.network() == nullptr;

  BELFRY_RETURN_IF_ERROR(SortSteps(plan));
  BELFRY_RETURN_IF_ERROR(verify("lowering"));
  if (has_owners) ReduceToOwners(plan, devices);
  InlineCollectives(plan, devices);
  if (!request.full_precision) LowerPrecision(plan, devices, options);
  if (optimize) BELFRY_RETURN_IF_ERROR(Simplify(plan, options.plan, devices.host()));
  RemoveDeadSteps(plan);
  BELFRY_RETURN_IF_ERROR(verify("simplifying"));
  if (tune) JoinEpilogues(plan, devices);
  if (!optimize) AddFiniteChecks(plan);
  MakeLoops(plan);
  if (tune) JoinMoments(plan, devices);
  if (optimize && options.plan.fuse) FuseLoops(plan);
  if (tune && options.plan.fuse) ReadBytesInLoops(plan, devices);
  BELFRY_RETURN_IF_ERROR(verify("fusing"));
  if (has_owners) BroadcastFromOwners(plan, devices);
  BELFRY_RETURN_IF_ERROR(devices.network() != nullptr
                             ? SplitAmongProcesses(plan, devices, options.mpi)
                             : BucketCollectives(plan, devices));
  Partition(plan, devices);
  if (tune && options.precision == Precision::kBFloat16 && !request.full_precision) {
    NarrowActivations(plan, devices);
  }
  BELFRY_RETURN_IF_ERROR(verify("partitioning"));
  BELFRY_RETURN_IF_ERROR(CreateKernels(plan, devices));
  Schedule(plan, devices);
  if (tune && options.plan.fuse) MergeLaunches(plan, devices);
  BELFRY_RETURN_IF_ERROR(verify("scheduling"));
  if (devices.has_gpus()) BELFRY_RETURN_IF_ERROR(CompileAndCheck(plan, devices));
  PlanMemory(plan, devices.size(), options.plan.reuse_memory);
  return plan;
}

absl::Status SortSteps(Plan& plan) {
  const auto is_collective = [](const Step& step) { return step.kind == Step::Kind::kCollective; };
  if (std::ranges::none_of(plan.steps, is_collective)) return absl::OkStatus();

  const std::vector<int> producers = plan.Producers();
  std::vector<int> missing(plan.steps.size());
  std::vector<std::vector<int>> readers(plan.steps.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    ForEachDependency(plan.steps[index], [&](int value) {
      if (producers[value] == kNone) return;
      ++missing[index];
      readers[producers[value]].push_back(index);
    });
    if (missing[index] == 0) ready.push(index);
  }
  std::vector<Step> sorted;
  while (!ready.empty()) {
    const int index = ready.top();
    ready.pop();
    sorted.push_back(std::move(plan.steps[index]));
    for (const int reader : readers[index]) {
      if (--missing[reader] == 0) ready.push(reader);
    }
  }
  for (size_t index = 0; index < missing.size(); ++index) {
    if (missing[index] > 0 && is_collective(plan.steps[index])) {
      return Invalid(plan.steps[index].node->Describe(),
                     ": it would wait for ever, as another member's input depends on its result; "
                     "build collectives in the same order in every tower");
    }
  }
  plan.steps = std::move(sorted);
  return absl::OkStatus();
}

void RemoveDeadSteps(Plan& plan) {
  std::vector<bool> live = plan.Results();
  std::vector<Step> kept;
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (!step->may_refuse &&
        std::ranges::none_of(step->outputs, [&](int value) { return live[value]; })) {
      continue;
    }
    ForEachDependency(*step, [&](int value) { live[value] = true; });
    kept.push_back(std::move(*step));
  }
  std::ranges::reverse(kept);
  plan.steps = std::move(kept);
}

absl::Status VerifyPlan(const Plan& plan) {
  const std::vector<int> producers = plan.Producers();
  const auto is_ready = [&](int value, int index) {
    return producers[value] == kNone ? plan.values[value].home != Value::Home::kArena
                                     : producers[value] < index;
  };
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    bool sound =
        std::ranges::all_of(step.outputs, [&](int value) { return producers[value] == index; });
    ForEachDependency(step, [&](int value) { sound &= is_ready(value, index); });
    for (const Use& use : step.inputs) {
      sound &= use.value == kNone || use.type.bytes() == plan.values[use.value].type.bytes();
    }
    if (!sound) return absl::InternalError(absl::StrCat("the plan is unsound at step ", index));
  }
  const int end = static_cast<int>(plan.steps.size());
  if (!std::ranges::all_of(plan.fetches,
                           [&](const Use& use) { return is_ready(use.value, end); }) ||
      !std::ranges::all_of(plan.commits,
                           [&](const Commit& commit) { return is_ready(commit.value, end); })) {
    return absl::InternalError("the plan does not compute all its results");
  }
  return absl::OkStatus();
}

}  // namespace belfry::internal
