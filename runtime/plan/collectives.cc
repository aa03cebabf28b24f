#include <algorithm>
#include <map>

#include "belfry/base/status.h"
#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

constexpr int64_t kBucketBytes = 4 << 20;

// The device of each rank, of a step with one tensor.
std::vector<int> RanksOf(const Plan& plan, const Step& step) {
  std::vector<int> ranks;
  for (const int output : step.outputs) ranks.push_back(plan.values[output].device);
  return ranks;
}

// In a job of several processes only the sums between them stay collectives, which every process
// can tell alike.
bool StaysCollective(const std::vector<int>& ranks, int root, const DeviceSet& devices) {
  if (devices.network() == nullptr) return devices.CreateCollective(ranks) != nullptr;
  return root < 0 &&
         std::ranges::any_of(
             ranks,
             [&](int device) { return devices.ProcessOf(device) != devices.ProcessOf(ranks[0]); });
}

void Inline(Plan& plan, const Step& collective) {
  const auto [kind, root] = collective.routes[0];
  for (const int output : collective.outputs) {
    if (kind == Route::Kind::kReduce && output != collective.outputs[root]) continue;
    const Value result = plan.values[output];
    const auto add_step = [&](std::string_view op, std::vector<PlanOperand> inputs) {
      return plan.AppendOp(op, std::move(inputs), result.type, result.device, result.node);
    };
    const bool is_sum = collective.routes[0].is_sum();
    PlanOperand sum = collective.inputs[is_sum ? 0 : root];
    for (size_t rank = 1; is_sum && rank < collective.inputs.size(); ++rank) {
      sum = add_step("Add", {sum, collective.inputs[rank]});
    }
    add_step("BroadcastTo", {sum});  // A copy, which Simplify drops.
    plan.steps.back().outputs = {output};
  }
}

// A collective's round is the most collectives on any path to it. Those of one round do not depend
// on each other, so any of them can travel together. They are taken in the order in which their
// inputs are computed or, for variables, needed.
struct Place {
  int round;
  std::vector<int> ranks;
  int moment;
  int step;

  friend auto operator<=>(const Place&, const Place&) = default;
};

std::vector<Place> PlacesOfCollectives(const Plan& plan) {
  const std::vector<int> producers = plan.Producers();
  std::vector<int> rounds(plan.values.size());
  std::vector<Place> places;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    int round = 0;
    int moment = kNone;
    ForEachDependency(step, [&](int value) {
      round = std::max(round, rounds[value]);
      moment = std::max(moment, producers[value]);
    });
    if (step.kind == Step::Kind::kCollective) {
      places.push_back({round++, RanksOf(plan, step), moment == kNone ? index : moment, index});
    }
    for (const int output : step.outputs) rounds[output] = round;
  }
  std::ranges::sort(places);
  return places;
}

// A bucket is a step with the inputs and outputs of one tensor after those of another.
void FillBuckets(Plan& plan, std::span<const Place> places) {
  std::vector<bool> is_gone(plan.steps.size());
  const Place* first = nullptr;
  int64_t bytes = 0;
  for (const Place& place : places) {
    const Step& step = plan.steps[place.step];
    if (first == nullptr || bytes >= kBucketBytes || first->round != place.round ||
        first->ranks != place.ranks) {
      first = &place;
      bytes = 0;
    } else {
      Step& bucket = plan.steps[first->step];
      std::ranges::copy(step.inputs, std::back_inserter(bucket.inputs));
      std::ranges::copy(step.outputs, std::back_inserter(bucket.outputs));
      bucket.routes.push_back(step.routes[0]);
      is_gone[place.step] = true;
    }
    bytes += step.inputs[0].type.bytes();
  }
  plan.RemoveSteps(is_gone);
}

// Appends a step for each rank.
absl::Status SplitBucket(const Step& bucket, Plan& plan, const DeviceSet& devices,
                         std::map<std::vector<int>, Collective*>& collectives) {
  const size_t size = bucket.inputs.size() / bucket.routes.size();
  std::vector<int> ranks = RanksOf(plan, bucket);
  ranks.resize(size);
  Collective*& collective = collectives[ranks];
  if (collective == nullptr)
    collective = plan.collectives.emplace_back(devices.CreateCollective(ranks)).get();
  CollectiveSpec spec{.routes = bucket.routes};
  for (size_t i = 0; i < bucket.inputs.size(); i += size)
    spec.tensors.push_back(bucket.inputs[i].type);
  std::vector<int> all_inputs;
  ForEachDependency(bucket, [&](int value) { all_inputs.push_back(value); });
  for (size_t rank = 0; rank < size; ++rank) {
    Step own{
        .kind = Step::Kind::kCollective,
        .node = plan.values[bucket.outputs[rank]].node,
        .device = ranks[rank],
        .stream = devices.OnHost(ranks[rank]) ? StreamUse::kCompute : StreamUse::kCommunication,
        .after = all_inputs,
        .joined_to_next = rank + 1 < size};
    for (size_t i = rank; i < bucket.inputs.size(); i += size) {
      own.inputs.push_back(bucket.inputs[i]);
      own.outputs.push_back(bucket.outputs[i]);
    }
    absl::StatusOr<std::unique_ptr<Kernel>> kernel =
        collective->CreateKernel(spec, static_cast<int>(rank));
    if (!kernel.ok()) {
      return WithContext(kernel.status(), own.node->Describe(), " on ", devices.name(own.device));
    }
    own.kernel = *std::move(kernel);
    plan.steps.push_back(std::move(own));
  }
  ++plan.collective_buckets;
  return absl::OkStatus();
}

}  // namespace

void InlineCollectives(Plan& plan, const DeviceSet& devices) {
  std::map<std::pair<std::vector<int>, int>, bool> offered;
  for (Step& step : std::exchange(plan.steps, {})) {
    if (step.kind == Step::Kind::kCollective) {
      const int root = step.routes[0].root;
      const auto [entry, is_new] = offered.try_emplace({RanksOf(plan, step), root});
      if (is_new) entry->second = StaysCollective(entry->first.first, root, devices);
      if (!entry->second) {
        Inline(plan, step);
        continue;
      }
    }
    plan.steps.push_back(std::move(step));
  }
}

absl::Status BucketCollectives(Plan& plan, const DeviceSet& devices) {
  const std::vector<Place> places = PlacesOfCollectives(plan);
  if (places.empty()) return absl::OkStatus();
  FillBuckets(plan, places);
  BELFRY_RETURN_IF_ERROR(SortSteps(plan));
  std::map<std::vector<int>, Collective*> collectives;
  for (Step& step : std::exchange(plan.steps, {})) {
    if (step.kind == Step::Kind::kCollective) {
      BELFRY_RETURN_IF_ERROR(SplitBucket(step, plan, devices, collectives));
    } else {
      plan.steps.push_back(std::move(step));
    }
  }
  return absl::OkStatus();
}

}  // namespace belfry::internal
