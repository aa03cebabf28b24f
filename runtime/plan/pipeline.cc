#include "belfry/runtime/plan/pipeline.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

struct Planning {
  const GraphData& graph;
  const RunRequest& request;
  DeviceSet& devices;
  const SessionOptions& options;
  PlanPurpose purpose;
  Plan plan;

  bool optimizes() const { return purpose == PlanPurpose::kRun; }
  bool fuses() const {
    return optimizes() && options.plan.fuse &&
           std::ranges::count(options.plan.skipped_passes, "fuse-loops") == 0;
  }
  bool tunes_gpus() const { return optimizes() && devices.has_gpus(); }
  bool has_owners() const { return tunes_gpus() && devices.network() == nullptr; }
};

enum class Need { kRequired, kOptional };

struct Pass {
  std::string_view name;
  Need need;
  std::function<absl::Status(Planning&)> run;
};

template <typename Function>
Pass Named(std::string_view name, Need need, Function run) {
  if constexpr (std::is_void_v<std::invoke_result_t<Function, Planning&>>) {
    return {name, need, [run](Planning& planning) {
              run(planning);
              return absl::OkStatus();
            }};
  } else {
    return {name, need, run};
  }
}

const std::vector<Pass>& Passes() {
  using enum Need;
  static const std::vector<Pass> passes = {
      Named("lower", kRequired,
            [](Planning& p) -> absl::Status {
              BELFRY_ASSIGN_OR_RETURN(p.plan, Lower(p.graph, p.request, p.devices, p.options.seed));
              return SortSteps(p.plan);
            }),
      Named("reduce-to-owners", kOptional,
            [](Planning& p) {
              if (p.has_owners()) ReduceToOwners(p.plan, p.devices);
            }),
      Named("inline-collectives", kRequired,
            [](Planning& p) { InlineCollectives(p.plan, p.devices); }),
      Named("lower-precision", kOptional,
            [](Planning& p) {
              if (!p.request.full_precision) LowerPrecision(p.plan, p.devices, p.options);
            }),
      Named("simplify", kOptional,
            [](Planning& p) {
              return p.optimizes() ? Simplify(p.plan, p.options.plan, p.devices.host())
                                   : absl::OkStatus();
            }),
      Named("remove-dead-steps", kRequired, [](Planning& p) { RemoveDeadSteps(p.plan); }),
      Named("bound-checks", kOptional,
            [](Planning& p) {
              if (p.optimizes()) BoundChecks(p.plan, p.devices);
            }),
      Named("update-rows", kOptional,
            [](Planning& p) {
              if (p.optimizes()) UpdateRows(p.plan, p.devices);
            }),
      Named("move-short-sums", kOptional,
            [](Planning& p) {
              if (p.fuses()) MoveShortSums(p.plan, p.devices);
            }),
      Named("join-epilogues", kOptional,
            [](Planning& p) {
              if (p.tunes_gpus()) JoinEpilogues(p.plan, p.devices);
            }),
      Named("add-finite-checks", kRequired,
            [](Planning& p) {
              if (!p.optimizes()) AddFiniteChecks(p.plan);
            }),
      Named("make-loops", kRequired, [](Planning& p) { MakeLoops(p.plan); }),
      Named("join-moments", kOptional,
            [](Planning& p) {
              if (p.tunes_gpus()) JoinMoments(p.plan, p.devices);
            }),
      Named("fuse-loops", kOptional,
            [](Planning& p) {
              if (p.fuses()) FuseLoops(p.plan);
            }),
      Named("repeat-cheap-ops", kOptional,
            [](Planning& p) {
              if (p.fuses()) RepeatCheapOps(p.plan, p.devices);
            }),
      Named("fuse-gradients", kOptional,
            [](Planning& p) {
              if (p.fuses()) FuseGradients(p.plan, p.devices);
            }),
      Named("read-bytes", kOptional,
            [](Planning& p) {
              if (p.tunes_gpus() && p.options.plan.fuse) ReadBytesInLoops(p.plan, p.devices);
            }),
      Named("broadcast-from-owners", kOptional,
            [](Planning& p) {
              if (p.has_owners()) BroadcastFromOwners(p.plan, p.devices);
            }),
      Named("split-processes", kRequired,
            [](Planning& p) {
              return p.devices.network() != nullptr
                         ? SplitAmongProcesses(p.plan, p.devices, p.options.mpi)
                         : absl::OkStatus();
            }),
      Named("bucket-collectives", kRequired,
            [](Planning& p) {
              return p.devices.network() == nullptr ? BucketCollectives(p.plan, p.devices)
                                                    : absl::OkStatus();
            }),
      Named("partition", kRequired, [](Planning& p) { Partition(p.plan, p.devices); }),
      Named("narrow-activations", kOptional,
            [](Planning& p) {
              if (p.tunes_gpus() && p.options.precision == Precision::kBFloat16 &&
                  !p.request.full_precision) {
                NarrowActivations(p.plan, p.devices);
              }
            }),
      Named("create-kernels", kRequired,
            [](Planning& p) { return CreateKernels(p.plan, p.devices); }),
      Named("schedule", kRequired, [](Planning& p) { Schedule(p.plan, p.devices); }),
      Named("share-updates", kOptional,
            [](Planning& p) { return ShareUpdates(p.plan, p.devices); }),
      Named("merge-launches", kOptional,
            [](Planning& p) {
              if (p.tunes_gpus() && p.options.plan.fuse) MergeLaunches(p.plan, p.devices);
            }),
      Named("compile", kRequired,
            [](Planning& p) {
              return p.devices.has_gpus() ? CompileAndCheck(p.plan, p.devices) : absl::OkStatus();
            }),
      Named("plan-memory", kRequired,
            [](Planning& p) {
              PlanMemory(p.plan, p.devices.size(),
                         p.options.plan.reuse_memory ? MemoryReuse::kQuick : MemoryReuse::kNone);
            }),
      Named("fit-memory", kRequired, [](Planning& p) {
        if (p.options.plan.reuse_memory) {
          BELFRY_RETURN_IF_ERROR(
              FitMemory(p.plan, p.devices, p.optimizes() ? p.options.memory_mib : 0));
        }
        return p.options.plan.verify ? VerifyMemory(p.plan) : absl::OkStatus();
      })};
  return passes;
}

absl::StatusOr<const Pass*> FindPass(std::string_view name) {
  const auto found = std::ranges::find(Passes(), name, &Pass::name);
  if (found != Passes().end()) return &*found;
  return Invalid("there is no pass ", Quoted(name), "; they are ",
                 absl::StrJoin(PassNames(), ", "));
}

}  // namespace

absl::StatusOr<Plan> BuildPlan(const GraphData& graph, const RunRequest& request,
                               DeviceSet& devices, const SessionOptions& options,
                               PlanPurpose purpose, std::string_view last_pass) {
  const std::vector<std::string>& skipped = options.plan.skipped_passes;
  for (const std::string& name : skipped) {
    BELFRY_ASSIGN_OR_RETURN(const Pass* const pass, FindPass(name));
    if (pass->need == Need::kRequired) return Invalid("no plan can do without the pass ", name);
  }
  if (!last_pass.empty()) BELFRY_RETURN_IF_ERROR(FindPass(last_pass).status());

  Planning planning{graph, request, devices, options, purpose};
  for (const Pass& pass : Passes()) {
    if (std::ranges::count(skipped, pass.name) == 0) BELFRY_RETURN_IF_ERROR(pass.run(planning));
    if (options.plan.verify) {
      BELFRY_RETURN_IF_ERROR(WithContext(VerifyPlan(planning.plan), "after ", pass.name));
    }
    if (pass.name == last_pass) break;
  }
  return std::move(planning.plan);
}

std::vector<std::string> PassNames() {
  std::vector<std::string> names;
  for (const Pass& pass : Passes()) names.emplace_back(pass.name);
  return names;
}

}  // namespace belfry::internal
