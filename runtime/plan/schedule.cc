// List scheduling by (depth, position), where a step's depth is the greatest number of crossings
// between devices on a path to it. So each device does all that it can alone before it waits.
#include <algorithm>
#include <map>
#include <set>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

// Whether `step` should be put off for its input from `source`. A collective that has a stream of
// its own holds nothing up, so it starts early and its readers are put off.
bool Crosses(const Step& source, const Step& step) {
  if (source.stream == StreamUse::kCommunication) return true;
  if (source.kind == Step::Kind::kSend) return step.kind == Step::Kind::kReceive;
  if (step.kind == Step::Kind::kCollective) return step.stream != StreamUse::kCommunication;
  return source.device != step.device && source.kind != Step::Kind::kPack;
}

class Scheduler {
 public:
  Scheduler(Plan& plan, const DeviceSet& devices)
      : plan_(plan), devices_(devices), producers_(plan.Producers()) {}

  void Run() {
    for (int index = 0; index < std::ssize(plan_.steps); ++index) Register(index);
    for (int commit = 0; commit < std::ssize(plan_.commits); ++commit) ChooseWriter(commit);
    for (int index = 0; index < std::ssize(plan_.steps); ++index) Consider(index);
    while (!ready_.empty() || !held_.empty()) {
      if (ready_.empty()) GiveUpWritingInPlace(FirstObstacle());
      int index = ready_.begin()->second;
      while (Issue(index)) ++index;
    }
    std::vector<Step> steps;
    for (const int index : order_) steps.push_back(std::move(plan_.steps[index]));
    plan_.steps = std::move(steps);
  }

 private:
  using Priority = std::pair<int, int>;

  struct Pending {
    int depth = 0;
    int missing_inputs = 0;
    bool issued = false;
    std::vector<int> readers;
    std::vector<int> commits;  // That it is to write in place.
  };
  struct OldValue {
    int unissued_reads = 0;
    std::vector<int> readers;
    int writer = kNone;
  };

  // What goes on beside the computation starts as soon as it can.
  Priority PriorityOf(int index) const {
    const Step& step = plan_.steps[index];
    const bool overlaps =
        step.kind == Step::Kind::kSend || step.stream == StreamUse::kCommunication;
    return {overlaps ? -1 : pending_[index].depth, index};
  }

  // The variable whose old value this is, or kNone.
  int VariableOf(const PlanOperand& operand) const {
    const bool is_old = operand.value != kNone && producers_[operand.value] == kNone &&
                        plan_.values[operand.value].home == Value::Home::kVariable;
    return is_old ? static_cast<int>(plan_.values[operand.value].place) : kNone;
  }

  void Register(int index) {
    const Step& step = plan_.steps[index];
    Pending pending;
    ForEachDependency(step, [&](int value) {
      const int producer = producers_[value];
      if (producer == kNone) return;
      const bool crosses = Crosses(plan_.steps[producer], step);
      pending.depth = std::max(pending.depth, pending_[producer].depth + (crosses ? 1 : 0));
      if (pending_[producer].issued) return;
      ++pending.missing_inputs;
      pending_[producer].readers.push_back(index);
    });
    pending_.push_back(std::move(pending));
    for (const PlanOperand& operand : step.inputs) {
      if (const int variable = VariableOf(operand); variable != kNone) {
        ++old_values_[variable].unissued_reads;
        old_values_[variable].readers.push_back(index);
      }
    }
    unissued_guards_ += step.may_refuse ? 1 : 0;
  }

  bool CanWriteInPlace(const Commit& commit) const {
    const int index = producers_[commit.value];
    if (index == kNone) return false;
    const Step& step = plan_.steps[index];
    const auto is_taken = [&](int other) { return plan_.commits[other].value == commit.value; };
    return step.kind != Step::Kind::kCollective && !step.may_refuse &&
           devices_.CanRead(step.device, devices_.DeviceOfVariable(commit.variable)) &&
           plan_.values[commit.value].device == step.device &&
           std::ranges::none_of(pending_[index].commits, is_taken) &&
           step.MayWriteOver(commit.value, [&](const PlanOperand& operand) {
             return VariableOf(operand) == commit.variable;
           });
  }

  void ChooseWriter(int commit) {
    const Commit& wanted = plan_.commits[commit];
    if (VariableOf({wanted.value}) == wanted.variable) return;
    if (!CanWriteInPlace(wanted)) AddCopy(commit);
    SetWriter(commit);
  }

  void SetWriter(int commit) {
    const int writer = producers_[plan_.commits[commit].value];
    pending_[writer].commits.push_back(commit);
    old_values_[plan_.commits[commit].variable].writer = writer;
  }

  void AddCopy(int commit) {
    int& value = plan_.commits[commit].value;
    const int copier = devices_.Copier(devices_.DeviceOfVariable(plan_.commits[commit].variable),
                                       plan_.values[value].device);
    const int index = static_cast<int>(plan_.steps.size());
    value = plan_.steps.emplace_back(plan_.MakeCopy(value, copier)).outputs[0];
    producers_.push_back(index);
    Register(index);
    ++plan_.variable_copies;
  }

  // The first held step that another waits for. There is one whenever no step is ready.
  int FirstObstacle() const {
    const auto is_awaited = [&](const Priority& held) {
      const int index = held.second;
      return !pending_[index].readers.empty() ||
             std::ranges::any_of(plan_.steps[index].inputs, [&](const PlanOperand& operand) {
               const int variable = VariableOf(operand);
               const int writer = variable == kNone ? kNone : old_values_.at(variable).writer;
               return writer != kNone && writer != index;
             });
    };
    return std::ranges::find_if(held_, is_awaited)->second;
  }

  // The step's results go to temporaries, from which later steps copy them.
  void GiveUpWritingInPlace(int index) {
    for (const int commit : std::exchange(pending_[index].commits, {})) {
      AddCopy(commit);
      SetWriter(commit);
    }
    Consider(index);
  }

  bool MustWaitToWrite(int index) {
    for (const int commit : pending_[index].commits) {
      const int variable = plan_.commits[commit].variable;
      const auto own_reads = std::ranges::count_if(
          plan_.steps[index].inputs,
          [&](const PlanOperand& operand) { return VariableOf(operand) == variable; });
      if (unissued_guards_ > 0 || old_values_[variable].unissued_reads > own_reads) return true;
    }
    return false;
  }

  void Consider(int index) {
    if (index == kNone || pending_[index].issued || pending_[index].missing_inputs > 0) return;
    held_.erase(PriorityOf(index));
    (MustWaitToWrite(index) ? held_ : ready_).insert(PriorityOf(index));
  }

  // Returns whether the next step must follow at once.
  bool Issue(int index) {
    Step& step = plan_.steps[index];
    ready_.erase(PriorityOf(index));
    pending_[index].issued = true;
    order_.push_back(index);
    for (const int commit : pending_[index].commits) WriteInPlace(index, plan_.commits[commit]);

    for (const int reader : pending_[index].readers) {
      if (--pending_[reader].missing_inputs == 0) Consider(reader);
    }
    for (const PlanOperand& operand : step.inputs) {
      if (const int variable = VariableOf(operand); variable != kNone) {
        --old_values_[variable].unissued_reads;
        Consider(old_values_[variable].writer);
      }
    }
    if (step.may_refuse) {
      last_guards_[step.device] = step.outputs[0];
      if (--unissued_guards_ == 0) {
        for (const Priority& held : std::exchange(held_, {})) Consider(held.second);
      }
    }
    return step.joined_to_next;
  }

  void WriteInPlace(int index, const Commit& commit) {
    Value& value = plan_.values[commit.value];
    value.home = Value::Home::kVariable;
    value.place = commit.variable;
    std::vector<int>& after = plan_.steps[index].after;
    for (const int reader : old_values_[commit.variable].readers) {
      if (reader != index) after.push_back(plan_.steps[reader].outputs[0]);
    }
    for (const auto& [device, guard] : last_guards_) after.push_back(guard);
  }

  Plan& plan_;
  const DeviceSet& devices_;
  std::vector<int> producers_;
  std::vector<Pending> pending_;        // By step.
  std::map<int, OldValue> old_values_;  // By variable.
  int unissued_guards_ = 0;             // Steps that may refuse their data.
  std::map<int, int> last_guards_;      // Their outputs, by device.
  std::set<Priority> ready_;
  std::set<Priority> held_;  // Have their inputs, but may not yet write their variables.
  std::vector<int> order_;
};

}  // namespace

void Schedule(Plan& plan, const DeviceSet& devices) { Scheduler(plan, devices).Run(); }

}  // namespace belfry::internal
