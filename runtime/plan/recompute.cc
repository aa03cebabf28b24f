// Dynamic tensor rematerialization (Kirisame et al., 2021), played through once and with the future
// known. Whenever a step's results would not fit, the value that costs least to make again, for
// each byte and each step that it would lie idle, is dropped. Before its next reader its step is
// repeated, after those of whichever inputs are gone too. Kernels are pure, so the bits stay.
#include "belfry/runtime/plan/recompute.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace belfry::internal {
namespace {

constexpr double kFlopsPerByte = 8;       // That take as long as moving one.
constexpr int64_t kSmallestShare = 4096;  // Of the arena. Smaller values are simply kept.
constexpr size_t kLongestChain = 48;      // Of steps to repeat for one dropped value.

double WorkOf(const Plan& plan, const Step& step) {
  int64_t bytes = 0;
  for (const PlanOperand& input : step.inputs)
    bytes += input.value == kNone ? 0 : input.type.bytes();
  for (const int output : step.outputs) bytes += plan.values[output].bytes();
  return step.flops + kFlopsPerByte * static_cast<double>(bytes);
}

class Recomputer {
 public:
  Recomputer(const Plan& plan, std::span<const int64_t> budgets)
      : plan_(plan),
        producers_(plan.Producers()),
        states_(plan.values.size()),
        arenas_(budgets.size()) {
    result_.plan.values = plan.values;
    for (size_t device = 0; device < budgets.size(); ++device)
      arenas_[device].budget = budgets[device];
    for (int index = 0; index < std::ssize(plan.steps); ++index) Survey(index);
  }

  Recomputed Run() && {
    for (; now_ < std::ssize(plan_.steps); ++now_) {
      const Step& step = plan_.steps[now_];
      const std::set<int> repeated = StepsToRepeatFor(step);
      for (const int index : repeated) Hold(plan_.steps[index], 1);
      Hold(step, 1);
      for (const int index : repeated) Issue(index, /*is_repeat=*/true);
      Issue(now_, /*is_repeat=*/false);
    }
    for (const Arena& arena : arenas_)
      result_.further_work.push_back(arena.further_work / std::max(arena.work, 1.0));
    return std::move(result_);
  }

 private:
  struct State {
    int latest = kNone;      // The value that holds it now.
    std::vector<int> reads;  // By the original steps.
    bool is_counted = false;
    bool is_lasting = false;  // Another device or stream touches it.
    bool is_present = false;
    int holds = 0;
    double burden = 0;  // The work to bring back dropped values that starts from it.

    bool may_be_absent() const { return is_counted && !is_lasting; }
  };
  struct Arena {
    int64_t budget = 0;
    int64_t bytes = 0;
    std::set<int> present;
    double work = 0;
    double further_work = 0;
  };

  void Survey(int index) {
    const Step& step = plan_.steps[index];
    const auto touch = [&](int id) -> State& {
      states_[id].is_lasting |=
          plan_.values[id].device != step.device || step.stream != StreamUse::kCompute;
      return states_[id];
    };
    ForEachInput(step, [&](int id) { touch(id).reads.push_back(index); });
    for (const int output : step.outputs) {
      const Value& value = plan_.values[output];
      touch(output).is_counted = value.home == Value::Home::kArena &&
                                 value.bytes() > plan_.arena_bytes[value.device] / kSmallestShare;
      if (value.home == Value::Home::kVariable) writers_[value.place].push_back(index);
    }
    arenas_[step.device].work += WorkOf(plan_, step);
  }

  // The steps that write over the variable's old value, if this is one.
  std::span<const int> WritersOver(int id) const {
    const Value& value = plan_.values[id];
    if (value.home != Value::Home::kVariable || producers_[id] != kNone) return {};
    const auto found = writers_.find(value.place);
    return found == writers_.end() ? std::span<const int>() : found->second;
  }

  // Just before the step `when`.
  bool CanRepeat(int index, int when) const {
    using enum Step::Kind;
    const Step& step = plan_.steps[index];
    bool can = step.kind == kLoop || step.kind == kPack || step.kind == kMerged ||
               (step.kind == kOp && !step.node->op->has_effects);
    ForEachInput(
        step, [&](int id) { can &= WritersOver(id).empty() || WritersOver(id).front() >= when; });
    return can;
  }

  // The steps behind the inputs that `is_absent` picks, and so on. A value whose step cannot be
  // repeated has to be kept for longer; `kept` counts those.
  template <typename Predicate>
  std::set<int> Ancestors(const Step& step, int when, size_t most, const Predicate& is_absent,
                          int& kept) const {
    std::set<int> found;
    for (std::vector<const Step*> pending = {&step}; !pending.empty() && found.size() < most;) {
      const Step& next = *pending.back();
      pending.pop_back();
      ForEachInput(next, [&](int id) {
        if (!states_[id].may_be_absent() || !is_absent(states_[id])) return;
        if (!CanRepeat(producers_[id], when)) {
          ++kept;
        } else if (found.insert(producers_[id]).second) {
          pending.push_back(&plan_.steps[producers_[id]]);
        }
      });
    }
    return found;
  }

  std::set<int> StepsToRepeatFor(const Step& step) const {
    int kept = 0;
    return Ancestors(
        step, now_, SIZE_MAX, [](const State& state) { return !state.is_present; }, kept);
  }

  void Hold(const Step& step, int change) {
    ForEachInput(step, [&](int id) { states_[id].holds += change; });
  }

  int NextRead(int id) const {
    const std::vector<int>& reads = states_[id].reads;
    const auto next = std::ranges::upper_bound(reads, now_);
    return next == reads.end() ? kNone : *next;
  }

  void SetPresent(int id, bool is_present) {
    State& state = states_[id];
    if (!state.is_counted || std::exchange(state.is_present, is_present) == is_present) return;
    Arena& arena = arenas_[plan_.values[id].device];
    arena.bytes += (is_present ? 1 : -1) * plan_.values[id].bytes();
    if (is_present && !state.is_lasting) arena.present.insert(id);
    if (!is_present) arena.present.erase(id);
  }

  struct Eviction {
    int value = kNone;
    double price = INFINITY;
    double work = 0;
    std::set<int> steps;
  };

  Eviction Appraise(int id) const {
    const int when = NextRead(id);
    if (states_[id].holds > 0 || when == kNone || !CanRepeat(producers_[id], when)) return {};
    const auto will_be_absent = [&](const State& state) {
      return !state.is_present || state.reads.back() < when;
    };
    int kept = 0;
    Eviction eviction = {
        .value = id,
        .work = states_[id].burden,
        .steps = Ancestors(plan_.steps[producers_[id]], when, kLongestChain, will_be_absent, kept)};
    if (kept > 0 || eviction.steps.size() >= kLongestChain) return {};
    eviction.steps.insert(producers_[id]);
    for (const int index : eviction.steps) eviction.work += WorkOf(plan_, plan_.steps[index]);
    eviction.price = eviction.work / static_cast<double>(plan_.values[id].bytes()) / (when - now_);
    return eviction;
  }

  void MakeRoom(Arena& arena, int64_t bytes) {
    while (arena.bytes + bytes > arena.budget &&
           arena.further_work < kMostFurtherWork * arena.work) {
      Eviction best;
      for (const int id : arena.present) {
        if (Eviction other = Appraise(id); other.price < best.price) best = std::move(other);
      }
      if (best.value == kNone) return;
      SetPresent(best.value, false);
      for (const int index : best.steps)
        ForEachInput(plan_.steps[index],
                     [&](int id) { states_[id].burden = std::max(states_[id].burden, best.work); });
    }
  }

  void Issue(int index, bool is_repeat) {
    const Step& original = plan_.steps[index];
    Arena& arena = arenas_[original.device];
    int64_t bytes = original.kernel ? original.kernel->scratch_bytes() : 0;
    for (const int output : original.outputs)
      bytes += states_[output].is_counted ? plan_.values[output].bytes() : 0;
    MakeRoom(arena, bytes);

    Step& step = result_.plan.steps.emplace_back(original);
    for (PlanOperand& input : step.inputs) {
      if (input.value != kNone && states_[input.value].latest != kNone)
        input.value = states_[input.value].latest;
    }
    if (is_repeat) {
      GiveOwnOutputs(step);
      arena.further_work += WorkOf(plan_, original);
      ForEachInput(original, [&](int id) {
        for (const int writer : WritersOver(id)) awaited_[writer].push_back(step.outputs[0]);
      });
    } else if (const auto found = awaited_.find(index); found != awaited_.end()) {
      step.after.insert(step.after.end(), found->second.begin(), found->second.end());
    }

    Hold(original, -1);
    const auto drop_if_done = [&](int id) {
      if (states_[id].may_be_absent() && states_[id].holds == 0 && NextRead(id) == kNone)
        SetPresent(id, false);
    };
    for (const int output : original.outputs) {
      SetPresent(output, true);
      states_[output].burden = 0;
      drop_if_done(output);
    }
    ForEachInput(original, drop_if_done);
  }

  void GiveOwnOutputs(Step& step) {
    step.may_refuse = false;
    step.after.clear();
    for (int& output : step.outputs) {
      Value value = plan_.values[output];
      value.home = Value::Home::kArena;
      value.device = step.device;
      State& state = states_[output];
      output = result_.plan.AddValue(std::move(value));
      if (state.may_be_absent() && !state.is_present) state.latest = output;
    }
  }

  const Plan& plan_;
  std::vector<int> producers_;
  std::vector<State> states_;  // By original value.
  std::vector<Arena> arenas_;
  std::map<int64_t, std::vector<int>> writers_;  // By variable.
  std::map<int, std::vector<int>>
      awaited_;  // By writer: results of the repeats that read its variable.
  int now_ = 0;
  Recomputed result_;
};

}  // namespace

Recomputed Recompute(const Plan& plan, std::span<const int64_t> budgets) {
  return Recomputer(plan, budgets).Run();
}

}  // namespace belfry::internal
