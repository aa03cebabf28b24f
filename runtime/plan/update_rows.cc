// The gradient of a lookup is a table of zeros with a few rows added. A CPU has a kernel that makes
// the same sums one row at a time. Elsewhere they are made in a compact table with a slot for each
// lookup, where all lookups of one row use the slot of the last. Either way each element sees the
// same arithmetic in the same order, and the bits stay.
#include <algorithm>
#include <map>
#include <numeric>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

// With more lookups than this share of the rows, one pass over the table is faster.
constexpr int64_t kRowsPerLookup = 4;
constexpr int64_t kMaxLookups = 1 << 24;  // That a float counts exactly.

bool IsScatter(const Step& step) { return step.op == "ScatterAdd"; }

class RowUpdater {
 public:
  RowUpdater(Plan& plan, const DeviceSet& devices)
      : plan_(plan),
        devices_(devices),
        producers_(plan.Producers()),
        readers_(plan.Readers()),
        is_result_(plan.Results()) {}

  void Run() {
    std::map<int, std::vector<Step>> replacements;  // By step.
    for (const Commit& commit : plan_.commits) {
      const int update = producers_[commit.value];
      if (update == kNone || replacements.contains(update)) continue;
      const std::vector<int> terms = SparseTermsOf(plan_.steps[update], commit.variable);
      if (terms.empty()) continue;
      const Step& step = plan_.steps[update];
      const bool has_kernel = !devices_.IsGpu(step.device) && step.inputs[0].type.dtype == kF32 &&
                              terms.size() < LoopProgram::kMaxOps;
      replacements[update] = has_kernel ? ByRows(step, terms) : ByCompactTable(step, terms);
      for (const int term : terms) replacements[term].clear();
    }
    if (!replacements.empty()) plan_.ReplaceSteps(std::move(replacements));
  }

 private:
  // The steps that compute what the update subtracts, in their order. None unless that is a sum of
  // multiples of scattered rows, which nothing else needs.
  std::vector<int> SparseTermsOf(const Step& update, int variable) const {
    if (update.op != "Sub") return {};
    const TensorType& table = plan_.values[update.outputs[0]].type;
    const Value& old = plan_.values[update.inputs[0].value];
    if (old.home != Value::Home::kVariable || old.place != variable ||
        update.inputs[0].type != table || table.shape.rank() == 0 || table.bytes() == 0) {
      return {};
    }
    std::vector<int> terms;
    std::vector<DType> index_types;
    int64_t lookups = 0;
    for (std::vector<PlanOperand> pending = {update.inputs[1]}; !pending.empty();) {
      const auto [value, type] = pending.back();
      pending.pop_back();
      if (producers_[value] == kNone || type != table || plan_.values[value].type != table ||
          readers_[value].size() != 1 || is_result_[value]) {
        return {};
      }
      const Step& step = plan_.steps[terms.emplace_back(producers_[value])];
      if (IsScatter(step) && step.attrs->integer("axis") == 0 && step.inputs[0].type.bytes() > 0) {
        lookups += step.inputs[1].type.shape.num_elements();
        index_types.push_back(step.inputs[1].type.dtype);
      } else if (step.op == "Add") {
        pending.insert(pending.end(), step.inputs.begin(), step.inputs.end());
      } else if ((step.op == "Mul" || step.op == "Div") && step.inputs[1].type.shape.rank() == 0) {
        pending.push_back(step.inputs[0]);
      } else if (step.op == "Mul" && step.inputs[0].type.shape.rank() == 0) {
        pending.push_back(step.inputs[1]);
      } else {
        return {};
      }
    }
    if (lookups == 0 || lookups > std::min(kMaxLookups, table.shape[0] / kRowsPerLookup) ||
        std::ranges::count(index_types, index_types[0]) < std::ssize(index_types)) {
      return {};
    }
    std::ranges::sort(terms);
    return terms;
  }

  // backends/cpu/row_updates.cc describes the two steps.
  std::vector<Step> ByRows(const Step& update, std::vector<int> terms) {
    std::vector<PlanOperand> indices;
    std::vector<PlanOperand> inputs = {update.inputs[0]};
    std::map<int, int64_t> slots = {{update.inputs[0].value, 0}};
    const auto arithmetic = std::ranges::stable_partition(
        terms, [&](int term) { return IsScatter(plan_.steps[term]); });
    int64_t lookups = 0;
    for (const int term : std::span(terms.begin(), arithmetic.begin())) {
      const Step& scatter = plan_.steps[term];
      slots[scatter.outputs[0]] = std::ssize(inputs);
      inputs.push_back(scatter.inputs[0]);
      lookups += indices.emplace_back(scatter.inputs[1]).type.shape.num_elements();
    }
    std::vector<const Step*> ops;
    for (const int term : arithmetic) ops.push_back(&plan_.steps[term]);
    ops.push_back(&update);
    for (const Step* const op : ops) {
      for (const PlanOperand& input : op->inputs) {
        if (input.type.shape.rank() == 0 && slots.try_emplace(input.value, inputs.size()).second)
          inputs.push_back(input);
      }
    }
    Integers program;
    for (const Step* const op : ops) {
      slots[op->outputs[0]] = std::ssize(inputs) + std::ssize(program) / 3;
      program.insert(program.end(), {static_cast<int64_t>(*FindElementwise(op->op)),
                                     slots[op->inputs[0].value], slots[op->inputs[1].value]});
    }
    const Attrs& attrs =
        plan_.own_attrs.emplace_back(Attrs{{"rows", update.inputs[0].type.shape[0]},
                                           {"terms", int64_t{std::ssize(indices)}},
                                           {"program", std::move(program)},
                                           {"what", "index"}});
    Step group = plan_.MakeOp("belfry.GroupLookups", std::move(indices), {kI64, {3 * lookups + 1}},
                              update.device, update.node);
    group.attrs = &attrs;
    group.may_refuse = true;
    inputs.push_back(plan_.OperandOf(group.outputs[0]));
    return {std::move(group),
            {.node = update.node,
             .device = update.device,
             .inputs = std::move(inputs),
             .outputs = update.outputs,
             .op = "belfry.UpdateRows",
             .attrs = &attrs}};
  }

  std::vector<Step> ByCompactTable(const Step& update, const std::vector<int>& terms) {
    const auto add = [&](const Step& beside, std::string_view op, std::vector<PlanOperand> inputs,
                         const TensorType& type, const Attrs* attrs = nullptr) {
      Step& step = steps_.emplace_back(
          plan_.MakeOp(op, std::move(inputs), type, beside.device, beside.node));
      if (attrs != nullptr) step.attrs = attrs;
      return plan_.OperandOf(step.outputs[0]);
    };
    const auto own = [&](Attrs attrs) { return &plan_.own_attrs.emplace_back(std::move(attrs)); };
    const Attrs* const by_row =
        own({{"axis", int64_t{0}}, {"batch_axes", int64_t{0}}, {"what", "index"}});

    std::vector<PlanOperand> parts;
    int64_t count = 0;
    for (const int term : terms) {
      if (!IsScatter(plan_.steps[term])) continue;
      PlanOperand& part = parts.emplace_back(plan_.steps[term].inputs[1]);
      part.type.shape = {part.type.shape.num_elements()};
      count += part.type.shape[0];
    }
    const PlanOperand table = update.inputs[0];
    const PlanOperand rows =
        add(update, "Concat", parts, {parts[0].type.dtype, {count}}, own({{"axis", int64_t{0}}}));
    Tensor positions(kF32, {count});
    std::iota(positions.values<float>().begin(), positions.values<float>().end(), 0);
    const TensorType column = {kF32, {table.type.shape[0]}};
    const PlanOperand zeros =
        add(update, "BroadcastTo", {plan_.AddConstant(Tensor::Scalar(0))}, column);
    const PlanOperand marks =
        add(update, "belfry.Put", {zeros, rows, plan_.AddConstant(positions)}, column, by_row);
    const PlanOperand lasts = add(update, "Gather", {marks, rows}, positions.type(), by_row);
    steps_.back().may_refuse = true;
    const PlanOperand slots = add(update, "Cast", {lasts}, {kI32, {count}});

    TensorType compact = table.type;
    compact.shape[0] = count;
    std::map<int, PlanOperand> compacted;  // By the dense value.
    int64_t first = 0;
    for (const int term : terms) {
      const Step& step = plan_.steps[term];
      std::vector<PlanOperand> inputs = step.inputs;
      for (PlanOperand& input : inputs) {
        if (compacted.contains(input.value)) input = compacted[input.value];
      }
      if (IsScatter(step)) {
        const int64_t size = inputs[1].type.shape.num_elements();
        const Integers bounds = {first, first + size, 1};
        first += size;
        inputs[1] = {add(step, "MapAxis", {slots}, {kI32, {size}},
                         own({{"axis", int64_t{0}}, {"map", "slice"}, {"parameters", bounds}}))
                         .value,
                     {kI32, inputs[1].type.shape}};
      }
      compacted[step.outputs[0]] = add(step, step.op, std::move(inputs), compact, step.attrs);
    }
    const PlanOperand before = add(update, "Gather", {table, rows}, compact, by_row);
    // Only the last lookup of a row has its change, and that is the one which Put writes.
    const PlanOperand after =
        add(update, "Sub", {before, compacted[update.inputs[1].value]}, compact);
    steps_.push_back({.node = update.node,
                      .device = update.device,
                      .inputs = {table, rows, after},
                      .outputs = update.outputs,
                      .op = "belfry.Put",
                      .attrs = by_row});
    return std::exchange(steps_, {});
  }

  Plan& plan_;
  const DeviceSet& devices_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_result_;
  std::vector<Step> steps_;
};

}  // namespace

void UpdateRows(Plan& plan, const DeviceSet& devices) { RowUpdater(plan, devices).Run(); }

}  // namespace belfry::internal
