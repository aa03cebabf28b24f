// Towers on several GPUs share each variable, which one of them owns with its optimizer's state. In
// the graph the others simply read it, and the owner reads their gradients. Done by copies, that is
// some 2 x variables x GPUs transfers a step, all on the compute streams. These two passes find the
// same traffic and hand it to collectives, which are bucketed and run beside the computation.
#include <algorithm>
#include <map>
#include <set>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

// A larger value goes to all GPUs only if most of them read it.
constexpr int64_t kAlwaysBroadcastBytes = 64 << 10;

// The GPUs that compute something: the ranks of all collectives made here.
std::vector<int> BusyGpus(const Plan& plan, const DeviceSet& devices) {
  std::set<int> gpus;
  for (const Step& step : plan.steps) {
    if (devices.IsGpu(step.device)) gpus.insert(step.device);
  }
  return {gpus.begin(), gpus.end()};
}

int RankOf(std::span<const int> ranks, int device) {
  const auto found = std::ranges::find(ranks, device);
  return found == ranks.end() ? kNone : static_cast<int>(found - ranks.begin());
}

// An output for a rank that gets none.
int Nothing(Plan& plan, int device, const Node* node) {
  return plan.AddValue({.type = {kU8, {0}}, .device = device, .node = node});
}

class SumFinder {
 public:
  SumFinder(Plan& plan, std::vector<int> ranks)
      : plan_(plan),
        ranks_(std::move(ranks)),
        producers_(plan.Producers()),
        readers_(plan.Readers()),
        results_(plan.Results()) {}

  void Run() {
    std::map<int, std::vector<std::vector<PlanOperand>>> sums;  // By their last step.
    for (int index = 0; index < std::ssize(plan_.steps); ++index) {
      if (!IsAdd(index) || IsPartialSum(index)) continue;
      std::vector<std::vector<PlanOperand>> terms = TermsByRank(index);
      if (std::ranges::none_of(terms, &std::vector<PlanOperand>::empty))
        sums[index] = std::move(terms);
    }
    // The partial sums stay behind, dead.
    std::vector<Step> steps = std::exchange(plan_.steps, {});
    for (int index = 0; index < std::ssize(steps); ++index) {
      if (const auto sum = sums.find(index); sum != sums.end()) {
        AddReduce(steps[index], sum->second);
      } else {
        plan_.steps.push_back(std::move(steps[index]));
      }
    }
  }

 private:
  bool IsAdd(int index) const {
    const Step& step = plan_.steps[index];
    if (step.op != "Add" || RankOf(ranks_, step.device) == kNone) return false;
    const TensorType& type = plan_.values[step.outputs[0]].type;
    return IsFloat(type.dtype) && step.inputs[0].type == type && step.inputs[1].type == type;
  }

  // Whether nothing but the next Add of its device needs the result.
  bool IsPartialSum(int index) const {
    const Step& step = plan_.steps[index];
    const int sum = step.outputs[0];
    if (results_[sum] || readers_[sum].size() != 1 || !IsAdd(readers_[sum][0])) return false;
    const Step& next = plan_.steps[readers_[sum][0]];
    return next.device == step.device && next.inputs[0].type == plan_.values[sum].type;
  }

  // From left to right.
  std::vector<std::vector<PlanOperand>> TermsByRank(int last) const {
    const int owner = plan_.steps[last].device;
    const auto is_foreign = [&](const PlanOperand& operand) {
      return plan_.values[operand.value].device != owner;
    };
    std::vector<std::vector<PlanOperand>> terms(ranks_.size());
    std::vector<PlanOperand> pending(plan_.steps[last].inputs.rbegin(),
                                     plan_.steps[last].inputs.rend());
    while (!pending.empty()) {
      const PlanOperand operand = std::move(pending.back());
      pending.pop_back();
      const int producer = producers_[operand.value];
      if (!is_foreign(operand) && producer != kNone && IsAdd(producer) && IsPartialSum(producer)) {
        const std::vector<PlanOperand>& inputs = plan_.steps[producer].inputs;
        pending.insert(pending.end(), inputs.rbegin(), inputs.rend());
        continue;
      }
      const int rank = RankOf(ranks_, plan_.values[operand.value].device);
      terms[rank != kNone ? rank : RankOf(ranks_, owner)].push_back(operand);
    }
    return terms;
  }

  // Each rank first adds up its own terms.
  void AddReduce(const Step& last, const std::vector<std::vector<PlanOperand>>& terms) {
    Step reduce{.kind = Step::Kind::kCollective,
                .node = last.node,
                .routes = {{Route::Kind::kReduce, RankOf(ranks_, last.device)}}};
    for (size_t rank = 0; rank < ranks_.size(); ++rank) {
      PlanOperand& sum = reduce.inputs.emplace_back(terms[rank][0]);
      for (const PlanOperand& term : std::span(terms[rank]).subspan(1)) {
        sum = plan_.AppendOp("Add", {sum, term}, sum.type, ranks_[rank], last.node);
      }
      reduce.outputs.push_back(
          ranks_[rank] == last.device ? last.outputs[0] : Nothing(plan_, ranks_[rank], last.node));
    }
    plan_.steps.push_back(std::move(reduce));
  }

  Plan& plan_;
  std::vector<int> ranks_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> results_;
};

// Calls visit(operand, the device that reads it). A collective has an input for each rank.
template <typename Visitor>
void ForEachRead(const Plan& plan, Step& step, Visitor visit) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i].value == kNone) continue;
    const bool is_by_rank = step.kind == Step::Kind::kCollective;
    visit(step.inputs[i], is_by_rank ? plan.values[step.outputs[i]].device : step.device);
  }
}

// Gives the value's twin on each rank.
std::vector<int> AddBroadcast(Plan& plan, int id, std::span<const int> ranks) {
  const Value value = plan.values[id];
  Step broadcast{.kind = Step::Kind::kCollective,
                 .node = value.node,
                 .routes = {{Route::Kind::kShare, RankOf(ranks, value.device)}}};
  for (const int device : ranks) {
    const bool is_root = device == value.device;
    broadcast.inputs.push_back({is_root ? id : kNone, value.type});
    broadcast.outputs.push_back(
        is_root ? Nothing(plan, device, value.node)
                : plan.AddValue({.type = value.type, .device = device, .node = value.node}));
  }
  return plan.steps.emplace_back(std::move(broadcast)).outputs;
}

}  // namespace

void ReduceToOwners(Plan& plan, const DeviceSet& devices) {
  std::vector<int> ranks = BusyGpus(plan, devices);
  if (ranks.size() > 1) SumFinder(plan, std::move(ranks)).Run();
}

void BroadcastFromOwners(Plan& plan, const DeviceSet& devices) {
  const std::vector<int> ranks = BusyGpus(plan, devices);
  if (ranks.size() < 2 || devices.CreateCollective(ranks) == nullptr) return;
  const auto crosses = [&](const PlanOperand& operand, int reader) {
    const int owner = plan.values[operand.value].device;
    return owner != reader && RankOf(ranks, owner) != kNone && RankOf(ranks, reader) != kNone;
  };
  std::map<int, std::set<int>> readers;  // By value: the other GPUs.
  for (Step& step : plan.steps) {
    ForEachRead(plan, step, [&](const PlanOperand& operand, int reader) {
      if (crosses(operand, reader)) readers[operand.value].insert(reader);
    });
  }
  std::map<int, std::vector<int>> twins;
  for (Step& step : std::exchange(plan.steps, {})) {
    ForEachRead(plan, step, [&](PlanOperand& operand, int reader) {
      if (!crosses(operand, reader)) return;
      const bool is_small = operand.type.bytes() <= kAlwaysBroadcastBytes;
      if (!is_small && 2 * readers[operand.value].size() < ranks.size()) return;
      std::vector<int>& by_rank = twins[operand.value];
      if (by_rank.empty()) by_rank = AddBroadcast(plan, operand.value, ranks);
      operand.value = by_rank[RankOf(ranks, reader)];
    });
    plan.steps.push_back(std::move(step));
  }
}

}  // namespace belfry::internal
