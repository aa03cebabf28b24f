#include "belfry/runtime/session.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <new>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "belfry/base/log.h"
#include "belfry/base/log_rank.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/runtime/cluster/agreement.h"
#include "belfry/runtime/cluster/cluster.h"
#include "belfry/runtime/cluster/graph_text.h"
#include "belfry/runtime/device/device_set.h"
#include "belfry/runtime/device/gpu_choices.h"
#include "belfry/runtime/exec/executor.h"
#include "belfry/runtime/plan/pipeline.h"
#include "belfry/runtime/plan/plan_text.h"

namespace belfry {
namespace {

using internal::DeviceSet;
using internal::Executor;
using internal::LaunchMode;
using internal::PlanPurpose;
using internal::Quoted;

// What a process tells the others before a run. NCCL needs all of them to replay, or none.
constexpr int64_t kIsProfiling = 1;
constexpr int64_t kHasLostCaptures = 2;

struct CachedPlan {
  std::vector<Output> fetches;
  std::vector<Operation> targets;
  std::vector<std::tuple<Output, TensorType, bool>> feeds;
  std::unique_ptr<Executor> executor;
  bool full_precision = false;

  bool Serves(const RunRequest& request) const {
    return fetches == request.fetches && targets == request.targets &&
           full_precision == request.full_precision &&
           std::ranges::equal(feeds, request.feeds, [](const auto& known, const Feed& feed) {
             return known == std::tie(feed.node, feed.value.type(), feed.is_pixels);
           });
  }
};

// Makes `tensor` one of that type that may be written to.
absl::Status Prepare(Tensor& tensor, const TensorType& type) {
  if (tensor.type() == type && tensor.is_unique()) return absl::OkStatus();
  BELFRY_ASSIGN_OR_RETURN(tensor, Tensor::Allocate(type));
  return absl::OkStatus();
}

}  // namespace

class Session::Impl {
 public:
  Impl(Graph graph, std::unique_ptr<internal::Backend> backend, SessionOptions options)
      : graph_(std::move(graph)),
        options_(std::move(options)),
        network_(options_.cluster != nullptr ? &options_.cluster->network() : nullptr),
        devices_(graph_.data(), std::move(backend), options_.seed, network_) {
    if (network_ != nullptr) network_->SetTimeout(options_.mpi.timeout_seconds);
    devices_.BeforeArenaMoves([this] {
      ForgetAddresses();
      has_lost_captures_ = true;
    });
  }

  const Graph& graph() const { return graph_; }
  const SessionOptions& options() const { return options_; }

  Precision precision() const {
    return devices_asked_ > 0 && !has_bfloat16_ ? Precision::kFloat32 : options_.precision;
  }

  bool IsLocal(const DeviceName& device) const {
    return devices_.Knows(device) && !DeviceSet::IsRemote(devices_.IndexOf(device));
  }

  // Calls `work` in its turn, with the devices up to date.
  absl::Status Enter(absl::FunctionRef<absl::Status()> work) {
    const std::lock_guard lock(mutex_);
    try {
      BELFRY_RETURN_IF_ERROR(devices_.CatchUp());
      SayWhichDevicesLackBFloat16();
      return work();
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("out of memory");
    } catch (const std::exception& error) {  // From a user's op, or for want of threads.
      return absl::InternalError(error.what());
    }
  }

  absl::Status Run(const RunRequest& request, std::vector<Tensor>& results) {
    BELFRY_ASSIGN_OR_RETURN(Executor * executor, CachedExecutor(request));
    if (executor->wants_capture() && !refuses_captures_) {
      BELFRY_ASSIGN_OR_RETURN(refuses_captures_, IsCaptureRefused(*executor));
      if (refuses_captures_) {
        plans_.clear();  // Their collectives may be half captured.
        BELFRY_ASSIGN_OR_RETURN(executor, CachedExecutor(request));
      }
    }
    BELFRY_RETURN_IF_ERROR(Execute(*executor, request, results));
    if (!request.run_count) ++run_count_;
    return absl::OkStatus();
  }

  absl::Status FindNonFinite(const RunRequest& request) {
    if (network_ != nullptr) return absl::UnimplementedError("it needs a job of one process");
    BELFRY_ASSIGN_OR_RETURN(const auto executor, Compile(request, PlanPurpose::kFindNonFinite));
    std::vector<Tensor> results;
    return Execute(*executor, request, results);
  }

  absl::Status Summarize(const RunRequest& request, PlanSummary& summary) {
    BELFRY_ASSIGN_OR_RETURN(const Executor* executor, CachedExecutor(request));
    const internal::Plan& plan = executor->plan();
    summary.transfers = plan.transfers;
    summary.variable_copies = plan.variable_copies;
    summary.collectives = plan.collective_buckets;
    for (const internal::Step& step : plan.steps) {
      if (!step.kernel) continue;
      const internal::KernelCost cost = step.kernel->cost();
      ++summary.kernels;
      summary.launches += cost.launches;
      summary.bytes_moved += cost.bytes;
      summary.serial_steps = std::max(summary.serial_steps, cost.serial_steps);
    }
    for (int device = 0; device < std::ssize(plan.arena_bytes); ++device) {
      summary.arena_bytes[devices_.name(device)] = plan.arena_bytes[device];
    }
    return absl::OkStatus();
  }

  absl::Status DescribePlan(const RunRequest& request, std::string_view pass, std::string& text) {
    BELFRY_RETURN_IF_ERROR(CheckHandles(request));
    BELFRY_ASSIGN_OR_RETURN(
        const internal::Plan plan,
        BuildPlan(graph_.data(), request, devices_, options_, PlanPurpose::kRun, pass));
    text = PlanText(plan, graph_.data(), devices_);
    return absl::OkStatus();
  }

  Profile SwitchProfile(bool on) {
    const std::lock_guard lock(mutex_);
    profile_start_ = on ? std::optional(Executor::Clock::now()) : std::nullopt;
    return std::exchange(profile_, {});
  }

  absl::Status Get(const Variable& variable, Tensor& result) {
    BELFRY_RETURN_IF_ERROR(CheckOurs(variable, "variable"));
    BELFRY_RETURN_IF_ERROR(Prepare(result, variable.type()));
    if (network_ == nullptr) return devices_.ReadVariable(variable.id(), result);
    BELFRY_RETURN_IF_ERROR(AllGatherOnGraph("reading " + variable.name()).status());
    if (Holds(variable.id())) BELFRY_RETURN_IF_ERROR(devices_.ReadVariable(variable.id(), result));
    return network_->Broadcast(result.bytes(), devices_.ProcessOf(variable.device()));
  }

  absl::Status Set(const Variable& variable, Tensor value) {
    BELFRY_RETURN_IF_ERROR(CheckOurs(variable, "variable"));
    if (value.type() != variable.type()) {
      return Invalid("variable ", Quoted(variable.name()), " is ", variable.type(),
                     " and cannot be given ", value.type());
    }
    if (network_ != nullptr) {
      BELFRY_RETURN_IF_ERROR(AllGatherOnGraph("setting " + variable.name()).status());
      if (network_->rank() != 0) value = value.Clone();
      BELFRY_RETURN_IF_ERROR(network_->Broadcast(value.bytes(), 0));
    }
    for (; variables_indexed_ < graph_.data().num_variables(); ++variables_indexed_) {
      const int primary = graph_.data().variable(variables_indexed_).replica_of;
      if (primary >= 0) copies_[primary].push_back(variables_indexed_);
    }
    std::vector<int> ids = copies_[variable.id()];
    ids.push_back(variable.id());
    for (const int id : ids) {
      if (Holds(id)) BELFRY_RETURN_IF_ERROR(devices_.WriteVariable(id, value));
    }
    return absl::OkStatus();
  }

  absl::Status CollectGpuChoices(std::map<std::string, double>& choices) {
    if (!devices_.has_gpus()) return absl::OkStatus();
    if (!options_.gpu.tf32) choices[internal::kRoundsConvolutions] = 1;
    if (!options_.gpu.autotune) return absl::OkStatus();
    return internal::CollectEngineChoices(devices_.engine_choices(), network_, choices);
  }

  void RestoreGpuChoices(const std::map<std::string, double>& saved) {
    if (!devices_.has_gpus()) return;
    if (!options_.gpu.tf32 && !saved.contains(internal::kRoundsConvolutions)) {
      options_.gpu.tf32 = false;
    }
    internal::RestoreEngineChoices(saved, network_, devices_.engine_choices());
    plans_.clear();
  }

 private:
  void ForgetAddresses() {
    for (const CachedPlan& plan : plans_) plan.executor->ForgetAddresses();
  }

  // By any device of any process.
  absl::StatusOr<bool> IsCaptureRefused(Executor& executor) {
    if (!devices_.has_gpus()) return false;
    const absl::Status status = executor.Capture();
    if (!status.ok()) {
      internal::LogAsRank(absl::StrCat(
          "Warning: a step cannot be replayed as a graph, so its kernels are launched one by one: ",
          status.message()));
    }
    if (network_ == nullptr) return !status.ok();
    BELFRY_ASSIGN_OR_RETURN(const std::vector<int64_t> refusals,
                            internal::AllGather(*network_, "capturing a run", status.ok() ? 0 : 1));
    return std::ranges::max(refusals) > 0;
  }

  absl::Status AgreeOnRun(const RunRequest& request) {
    int64_t flags = (profile_start_ ? kIsProfiling : 0) |
                    (std::exchange(has_lost_captures_, false) ? kHasLostCaptures : 0);
    BELFRY_ASSIGN_OR_RETURN(const std::vector<int64_t> all,
                            AllGatherOnGraph(internal::RequestText(request), flags));
    for (const int64_t other : all) flags |= other;
    another_is_profiling_ = (flags & kIsProfiling) != 0;
    if ((flags & kHasLostCaptures) != 0) ForgetAddresses();
    return absl::OkStatus();
  }

  bool Holds(int variable) const {
    return !DeviceSet::IsRemote(devices_.DeviceOfVariable(variable));
  }

  void SayWhichDevicesLackBFloat16() {
    for (; options_.precision == Precision::kBFloat16 && devices_asked_ < devices_.size();
         ++devices_asked_) {
      const DeviceName& name = devices_.name(devices_asked_);
      if (!devices_.Knows(name)) continue;
      if (devices_.device(devices_asked_).has_bfloat16()) {
        has_bfloat16_ = true;
        continue;
      }
      if (!kinds_without_bfloat16_.insert(name.kind).second) continue;
      Log(absl::StrCat("This ", absl::AsciiStrToUpper(name.kind),
                       " has no bfloat16 instructions, so it stays in float32."));
    }
  }

  // First compares what the graph has gained.
  absl::StatusOr<std::vector<int64_t>> AllGatherOnGraph(std::string_view doing, int64_t value = 0) {
    const std::pair size(graph_.data().num_variables(), graph_.num_nodes());
    if (size != compared_) {
      std::vector<std::string> lines =
          internal::GraphLines(graph_.data(), compared_.first, compared_.second);
      lines.push_back(absl::StrCat("the seed ", options_.seed));
      BELFRY_RETURN_IF_ERROR(internal::RequireSame(*network_, "graph", lines));
      compared_ = size;
    }
    return internal::AllGather(*network_, doing, value);
  }

  template <typename Handle>
  absl::Status CheckOurs(const Handle& handle, std::string_view role) const {
    if (!handle) return Invalid("a ", role, " is empty: nothing was put in it");
    if (handle.graph() == &graph_.data()) return absl::OkStatus();
    return Invalid("the ", role, " ", Quoted(handle.name()), " belongs to another graph");
  }

  absl::Status CheckValue(const Output& output, std::string_view role) const {
    BELFRY_RETURN_IF_ERROR(CheckOurs(output, role));
    return output.node().has_value() ? absl::OkStatus()
                                     : Invalid(output.node().Describe(), " has no value");
  }

  absl::Status CheckHandles(const RunRequest& request) const {
    for (const Output& fetch : request.fetches) BELFRY_RETURN_IF_ERROR(CheckValue(fetch, "fetch"));
    for (const Feed& feed : request.feeds) BELFRY_RETURN_IF_ERROR(CheckValue(feed.node, "feed"));
    for (const Operation& target : request.targets)
      BELFRY_RETURN_IF_ERROR(CheckOurs(target, "target"));
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Executor>> Compile(const RunRequest& request,
                                                    PlanPurpose purpose) {
    BELFRY_RETURN_IF_ERROR(CheckHandles(request));
    BELFRY_ASSIGN_OR_RETURN(internal::Plan plan,
                            BuildPlan(graph_.data(), request, devices_, options_, purpose));
    return Executor::Create(std::move(plan), devices_, options_.plan.poison_memory);
  }

  absl::StatusOr<Executor*> CachedExecutor(const RunRequest& request) {
    if (network_ != nullptr) {
      BELFRY_RETURN_IF_ERROR(CheckHandles(request));
      BELFRY_RETURN_IF_ERROR(AgreeOnRun(request));
    }
    const auto found =
        std::ranges::find_if(plans_, [&](const CachedPlan& plan) { return plan.Serves(request); });
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
      return found->executor.get();
    }
    CachedPlan plan{request.fetches, request.targets};
    plan.full_precision = request.full_precision;
    for (const Feed& feed : request.feeds) {
      plan.feeds.emplace_back(feed.node, feed.value.type(), feed.is_pixels);
    }
    BELFRY_ASSIGN_OR_RETURN(plan.executor, Compile(request, PlanPurpose::kRun));
    if (std::ssize(plans_) >= std::max(options_.max_plans, 1)) plans_.pop_back();
    return plans_.emplace_front(std::move(plan)).executor.get();
  }

  absl::Status Execute(Executor& executor, const RunRequest& request,
                       std::vector<Tensor>& results) {
    results.resize(request.fetches.size());
    for (size_t i = 0; i < results.size(); ++i) {
      BELFRY_RETURN_IF_ERROR(Prepare(results[i], executor.plan().fetches[i].type));
    }
    for (const Feed& feed : request.next_feeds) {
      BELFRY_RETURN_IF_ERROR(CheckValue(feed.node, "feed"));
    }
    const LaunchMode mode = profile_start_          ? LaunchMode::kTimed
                            : another_is_profiling_ ? LaunchMode::kPlain
                                                    : LaunchMode::kReplay;
    absl::Status status =
        executor.Run(request, results, request.run_count.value_or(run_count_), mode);
    if (!status.ok()) {
      // They have been aborted, and plans may share what lies behind them.
      if (!executor.plan().collectives.empty()) plans_.clear();
      return status;
    }
    if (profile_start_) executor.AppendTimes(*profile_start_, profile_);
    return absl::OkStatus();
  }

  std::mutex mutex_;
  Graph graph_;
  SessionOptions options_;
  internal::Network* network_;
  std::pair<int, int> compared_;  // The variables and nodes that the processes agree on.
  DeviceSet devices_;
  std::atomic<int> devices_asked_ = 0;
  std::atomic<bool> has_bfloat16_ = false;
  std::set<std::string> kinds_without_bfloat16_;
  std::map<int, std::vector<int>> copies_;  // By variable.
  int variables_indexed_ = 0;
  std::list<CachedPlan> plans_;  // The most recently used first.
  int64_t run_count_ = 0;
  bool refuses_captures_ = false;
  bool has_lost_captures_ = false;  // Since the other processes last heard.
  bool another_is_profiling_ = false;
  std::optional<Executor::Clock::time_point> profile_start_;
  Profile profile_;
};

Session::Session(Graph graph, std::unique_ptr<internal::Backend> backend, SessionOptions options)
    : impl_(std::make_unique<Impl>(std::move(graph), std::move(backend), std::move(options))) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const Graph& Session::graph() const { return impl_->graph(); }

Precision Session::precision() const { return impl_->precision(); }
const SessionOptions& Session::options() const { return impl_->options(); }

absl::StatusOr<bool> Session::IsLocal(const DeviceName& device) {
  bool is_local = false;
  BELFRY_RETURN_IF_ERROR(impl_->Enter([&] {
    is_local = impl_->IsLocal(device);
    return absl::OkStatus();
  }));
  return is_local;
}

absl::Status Session::Initialize() {
  return impl_->Enter([] { return absl::OkStatus(); });
}

absl::StatusOr<std::vector<Tensor>> Session::Run(const RunRequest& request) {
  std::vector<Tensor> results;
  BELFRY_RETURN_IF_ERROR(Run(request, results));
  return results;
}

absl::Status Session::Run(const RunRequest& request, std::vector<Tensor>& results) {
  return impl_->Enter([&] { return impl_->Run(request, results); });
}

absl::Status Session::FindNonFinite(const RunRequest& request) {
  return impl_->Enter([&] { return impl_->FindNonFinite(request); });
}

absl::StatusOr<PlanSummary> Session::Summarize(const RunRequest& request) {
  PlanSummary summary;
  BELFRY_RETURN_IF_ERROR(impl_->Enter([&] { return impl_->Summarize(request, summary); }));
  return summary;
}

absl::StatusOr<std::string> Session::DescribePlan(const RunRequest& request,
                                                  std::string_view pass) {
  std::string text;
  BELFRY_RETURN_IF_ERROR(impl_->Enter([&] { return impl_->DescribePlan(request, pass, text); }));
  return text;
}

void Session::StartProfile() { impl_->SwitchProfile(true); }

Profile Session::StopProfile() { return impl_->SwitchProfile(false); }

absl::StatusOr<Tensor> Session::Get(const Variable& variable) {
  Tensor result;
  BELFRY_RETURN_IF_ERROR(Get(variable, result));
  return result;
}

absl::Status Session::Get(const Variable& variable, Tensor& result) {
  return impl_->Enter([&] { return impl_->Get(variable, result); });
}

absl::Status Session::Set(const Variable& variable, const Tensor& value) {
  return impl_->Enter([&] { return impl_->Set(variable, value); });
}

absl::StatusOr<std::map<std::string, double>> Session::GpuChoices() {
  std::map<std::string, double> choices;
  BELFRY_RETURN_IF_ERROR(impl_->Enter([&] { return impl_->CollectGpuChoices(choices); }));
  return choices;
}

absl::Status Session::RestoreGpuChoices(const std::map<std::string, double>& saved) {
  return impl_->Enter([&] {
    impl_->RestoreGpuChoices(saved);
    return absl::OkStatus();
  });
}

}  // namespace belfry
