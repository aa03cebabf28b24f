// Groups loops of one shape and device. A group runs at the position of the step that leads it.
#include <algorithm>
#include <map>
#include <numeric>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

class Fuser {
 public:
  explicit Fuser(Plan& plan)
      : plan_(plan),
        producers_(plan.Producers()),
        readers_(plan.Readers()),
        leaves_plan_(plan.Results()),
        leader_(plan.steps.size()),
        groups_(plan.steps.size()) {
    std::iota(leader_.begin(), leader_.end(), 0);
    for (int index = 0; index < std::ssize(plan.steps); ++index) {
      groups_[index] = {{index}, plan.steps[index].loop.layout};
    }
    for (const Commit& commit : plan.commits) {
      if (producers_[commit.value] != kNone) groups_[producers_[commit.value]].commits = true;
    }
  }

  void Run() {
    const int count = static_cast<int>(plan_.steps.size());
    for (int index = count - 1; index >= 0; --index) SinkIntoFirstReader(index);
    std::vector<int> last_loop_over(plan_.values.size(), kNone);
    for (int index = 0; index < count; ++index) {
      if (leader_[index] == index && IsLoop(index)) Hoist(index, last_loop_over);
    }
    std::vector<Step> steps;
    for (int index = 0; index < count; ++index) {
      if (leader_[index] != index) continue;
      steps.push_back(groups_[index].members.size() == 1 ? std::move(plan_.steps[index])
                                                         : Combine(index));
    }
    plan_.steps = std::move(steps);
  }

 private:
  struct Group {
    std::vector<int> members;
    std::optional<ReduceLayout> layout;
    bool commits = false;
  };

  bool IsLoop(int index) const { return plan_.steps[index].kind == Step::Kind::kLoop; }

  // Whether the group `reader` takes what it reads of the group `writer` element by element.
  bool ReadsInStep(int reader, int writer) const {
    for (const int member : groups_[reader].members) {
      for (const PlanOperand& operand : plan_.steps[member].inputs) {
        const int producer = producers_[operand.value];
        if (producer == kNone || leader_[producer] != writer) continue;
        const LoopProgram& source = plan_.steps[producer].loop;
        if (source.layout || operand.type.shape != source.shape) return false;
      }
    }
    return true;
  }

  bool CanFuse(int writer, int reader) const {
    const Group& a = groups_[writer];
    const Group& b = groups_[reader];
    return IsLoop(writer) && IsLoop(reader) &&
           plan_.steps[writer].device == plan_.steps[reader].device &&
           plan_.steps[writer].loop.shape == plan_.steps[reader].loop.shape &&
           a.members.size() + b.members.size() <= LoopProgram::kMaxOps &&
           (!a.layout || !b.layout || a.layout == b.layout) && ReadsInStep(reader, writer);
  }

  void Move(int from, int into) {
    const Group moved = std::exchange(groups_[from], {});
    Group& group = groups_[into];
    for (const int member : moved.members) leader_[member] = into;
    group.members.insert(group.members.end(), moved.members.begin(), moved.members.end());
    if (moved.layout) group.layout = moved.layout;
    group.commits |= moved.commits;
  }

  // As late as possible, so that what only the backward pass needs is not kept from the forward
  // one. All other readers come later still, so this cannot make a cycle.
  void SinkIntoFirstReader(int index) {
    if (!IsLoop(index)) return;
    int first = INT32_MAX;
    for (const int reader : readers_[plan_.steps[index].outputs[0]])
      first = std::min(first, leader_[reader]);
    if (first != INT32_MAX && CanFuse(index, first)) Move(index, first);
  }

  // Joins an earlier pass over the same data, as the several sums of a normalization's gradient do.
  // Updates stay apart: they must wait for the readers of their variables.
  void Hoist(int index, std::vector<int>& last_loop_over) {
    const Shape& shape = plan_.steps[index].loop.shape;
    std::vector<int> whole_inputs;
    int last_writer = kNone;
    int last_sibling = kNone;
    for (const int member : groups_[index].members) {
      for (const PlanOperand& operand : plan_.steps[member].inputs) {
        const int writer =
            producers_[operand.value] == kNone ? kNone : leader_[producers_[operand.value]];
        if (writer == index) continue;
        last_writer = std::max(last_writer, writer);
        if (operand.type.shape != shape) continue;
        whole_inputs.push_back(operand.value);
        last_sibling = std::max(last_sibling, last_loop_over[operand.value]);
      }
    }
    const int target = groups_[index].layout ? std::max(last_writer, last_sibling) : last_writer;
    if (target != kNone && !groups_[index].commits && !groups_[target].commits &&
        CanFuse(target, index)) {
      Move(index, target);
    }
    for (const int value : whole_inputs) last_loop_over[value] = leader_[index];
  }

  Step Combine(int leader) {
    Group& group = groups_[leader];
    std::ranges::sort(group.members);
    const Step& first = plan_.steps[leader];
    Step fused{.kind = Step::Kind::kLoop, .node = first.node, .device = first.device};
    fused.loop.shape = first.loop.shape;
    fused.loop.layout = group.layout;

    const auto find_input = [&](const PlanOperand& operand) {
      return static_cast<int>(std::ranges::find(fused.inputs, operand) - fused.inputs.begin());
    };
    for (const int member : group.members) {
      for (const PlanOperand& operand : plan_.steps[member].inputs) {
        const bool inside =
            producers_[operand.value] != kNone && leader_[producers_[operand.value]] == leader;
        if (inside || find_input(operand) < std::ssize(fused.inputs)) continue;
        fused.inputs.push_back(operand);
        fused.loop.inputs.push_back(operand.type.shape);
      }
    }

    std::map<int, int> slots;  // Of the values that the group computes.
    for (const int member : group.members) {
      const Step& step = plan_.steps[member];
      std::array<int, 3> operands{};
      std::ranges::transform(step.inputs, operands.begin(), [&](const PlanOperand& operand) {
        return slots.contains(operand.value) ? slots[operand.value] : find_input(operand);
      });
      const int output = step.outputs[0];
      LoopProgram::Result result = step.loop.results[0];
      result.slot = operands[0];
      if (!result.reduction) {
        result.slot = slots[output] = static_cast<int>(fused.inputs.size() + fused.loop.ops.size());
        fused.loop.ops.push_back({step.loop.ops[0].op, operands});
      }
      const auto is_outside = [&](int reader) { return leader_[reader] != leader; };
      if (leaves_plan_[output] || std::ranges::any_of(readers_[output], is_outside)) {
        fused.loop.results.push_back(result);
        fused.outputs.push_back(output);
      }
    }
    return fused;
  }

  Plan& plan_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> leaves_plan_;  // By value: fetched or committed.
  std::vector<int> leader_;        // By step.
  std::vector<Group> groups_;      // By leader.
};

}  // namespace

void FuseLoops(Plan& plan) { Fuser(plan).Run(); }

}  // namespace belfry::internal
