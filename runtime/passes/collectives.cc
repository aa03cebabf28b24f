#include <algorithm>
#include <map>

#include "belfry/base/status.h"
#include "belfry/runtime/passes/passes.h"

namespace belfry::internal {
namespace {

constexpr int64_t kBucketBytes = 4 << 20;

// The device of each rank.
std::vector<int> RanksOf(const Plan& plan, const Step& step) {
  std::vector<int> ranks;
  for (const int output : step.outputs) ranks.push_back(plan.values[output].device);
  return ranks;
}

int RootOf(const Step& step) { return static_cast<int>(step.attrs->integer("root")); }

std::unique_ptr<Collective> CreateCollective(const std::vector<int>& ranks,
                                             const DeviceSet& devices) {
  std::vector<Device*> members;
  for (const int device : ranks) members.push_back(&devices.device(device));
  return devices.backend().CreateCollective(members);
}

// In a job of several processes only the sums between them stay collectives, which every process
// can tell alike.
bool StaysCollective(const std::vector<int>& ranks, int root, const DeviceSet& devices) {
  if (devices.network() == nullptr) return CreateCollective(ranks, devices) != nullptr;
  return root < 0 &&
         std::ranges::any_of(
             ranks,
             [&](int device) { return devices.ProcessOf(device) != devices.ProcessOf(ranks[0]); });
}

void Inline(Plan& plan, const Step& collective) {
  const int root = RootOf(collective);
  for (const int output : collective.outputs) {
    const Value result = plan.values[output];
    const auto add_step = [&](std::string_view op, std::vector<Use> inputs) {
      plan.steps.push_back(
          plan.MakeOp(op, std::move(inputs), result.type, result.device, result.node));
      return plan.UseOf(plan.steps.back().outputs[0]);
    };
    Use sum = collective.inputs[std::max(root, 0)];
    for (size_t rank = 1; root < 0 && rank < collective.inputs.size(); ++rank) {
      sum = add_step("Add", {sum, collective.inputs[rank]});
    }
    add_step("BroadcastTo", {sum});  // A copy, which Simplify drops.
    plan.steps.back().outputs = {output};
  }
}

class Bucket {
 public:
  bool empty() const { return steps_.empty(); }

  bool Takes(const Plan& plan, const Step& step) const {
    const auto is_ours = [&](const Use& use) {
      return std::ranges::any_of(steps_, [&](const Step& ours) {
        return std::ranges::count(ours.outputs, use.value) > 0;
      });
    };
    return step.kind == Step::Kind::kCollective && bytes_ < kBucketBytes &&
           RootOf(step) == RootOf(steps_[0]) && RanksOf(plan, step) == RanksOf(plan, steps_[0]) &&
           std::ranges::none_of(step.inputs, is_ours);
  }

  void Add(Step step) {
    bytes_ += step.inputs[0].type.bytes();
    steps_.push_back(std::move(step));
  }

  // Appends a step for each rank, and is then empty.
  absl::Status Flush(Plan& plan, const DeviceSet& devices) {
    const std::vector<int> ranks = RanksOf(plan, steps_[0]);
    Collective*& collective = collectives_[ranks];
    if (collective == nullptr)
      collective = plan.collectives.emplace_back(CreateCollective(ranks, devices)).get();
    CollectiveSpec spec{.root = RootOf(steps_[0])};
    std::vector<int> all_inputs;
    for (const Step& step : steps_) {
      spec.tensors.push_back(step.inputs[0].type);
      for (const Use& use : step.inputs) all_inputs.push_back(use.value);
    }
    for (int rank = 0; rank < std::ssize(ranks); ++rank) {
      Step own{
          .kind = Step::Kind::kCollective,
          .node = plan.values[steps_[0].outputs[rank]].node,
          .device = ranks[rank],
          .stream = devices.OnHost(ranks[rank]) ? StreamUse::kCompute : StreamUse::kCommunication,
          .after = all_inputs,
          .joined_to_next = rank + 1 < std::ssize(ranks)};
      for (const Step& step : steps_) {
        own.inputs.push_back(step.inputs[rank]);
        own.outputs.push_back(step.outputs[rank]);
      }
      absl::StatusOr<std::unique_ptr<Kernel>> kernel = collective->CreateKernel(spec, rank);
      if (!kernel.ok()) {
        return WithContext(kernel.status(), own.node->Describe(), " on ", devices.name(own.device));
      }
      own.kernel = *std::move(kernel);
      plan.steps.push_back(std::move(own));
    }
    steps_.clear();
    bytes_ = 0;
    return absl::OkStatus();
  }

 private:
  std::vector<Step> steps_;
  int64_t bytes_ = 0;
  std::map<std::vector<int>, Collective*> collectives_;
};

}  // namespace

void InlineCollectives(Plan& plan, const DeviceSet& devices) {
  std::map<std::pair<std::vector<int>, int>, bool> offered;
  for (Step& step : std::exchange(plan.steps, {})) {
    if (step.kind == Step::Kind::kCollective) {
      const auto [entry, is_new] = offered.try_emplace({RanksOf(plan, step), RootOf(step)});
      if (is_new) entry->second = StaysCollective(entry->first.first, RootOf(step), devices);
      if (!entry->second) {
        Inline(plan, step);
        continue;
      }
    }
    plan.steps.push_back(std::move(step));
  }
}

absl::Status BucketCollectives(Plan& plan, const DeviceSet& devices) {
  Bucket bucket;
  for (Step& step : std::exchange(plan.steps, {})) {
    if (!bucket.empty() && !bucket.Takes(plan, step))
      BELFRY_RETURN_IF_ERROR(bucket.Flush(plan, devices));
    if (step.kind == Step::Kind::kCollective) {
      bucket.Add(std::move(step));
    } else {
      plan.steps.push_back(std::move(step));
    }
  }
  return bucket.empty() ? absl::OkStatus() : bucket.Flush(plan, devices);
}

}  // namespace belfry::internal
