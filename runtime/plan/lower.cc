#include <map>

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/random_ops.h"
#include "belfry/runtime/plan/lower_op.h"
#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

using Home = Value::Home;

class Lowering {
 public:
  Lowering(const GraphData& graph, const DeviceSet& devices, uint64_t seed)
      : graph_(graph),
        devices_(devices),
        seed_(seed),
        operands_(graph.num_nodes()),
        needed_(graph.num_nodes()),
        old_values_(graph.num_variables(), kNone) {}

  absl::StatusOr<Plan> Run(const RunRequest& request) && {
    BELFRY_RETURN_IF_ERROR(BindFeeds(request.feeds));
    MarkNeeded(request);
    for (int id = 0; id < graph_.num_nodes(); ++id) {
      if (!needed_[id] || operands_[id].value != kNone) continue;
      const Node& node = graph_.node(id);
      if (const absl::Status status = LowerNode(node, operands_[id]); !status.ok()) {
        return WithContext(status, node.Describe());
      }
    }
    for (const Step& step : plan_.steps) {
      if (step.kind == Step::Kind::kCollective) BELFRY_RETURN_IF_ERROR(CheckComplete(step));
    }
    for (const Output& fetch : request.fetches) plan_.fetches.push_back(operands_[fetch.id()]);
    for (const auto& [variable, value] : new_values_) plan_.commits.push_back({variable, value});
    return std::move(plan_);
  }

 private:
  absl::Status BindFeeds(const std::vector<Feed>& feeds) {
    for (int index = 0; index < std::ssize(feeds); ++index) {
      const Node& node = feeds[index].node.node();
      const TensorType& type = feeds[index].value.type();
      PlanOperand& operand = operands_[feeds[index].node.id()];
      if (operand.value != kNone) return Invalid(node.Describe(), ": it is fed twice");
      const bool is_pixels = feeds[index].is_pixels;
      const bool has_dtype =
          is_pixels ? type.dtype == kU8 && node.type.dtype == kF32 : type.dtype == node.type.dtype;
      if (!has_dtype || !type.shape.IsCompatibleWith(node.type.shape)) {
        return Invalid(node.Describe(), ": it takes ", node.type, ", but is fed ",
                       is_pixels ? "pixels of " : "", type);
      }
      operand = plan_.OperandOf(
          plan_.AddValue({.home = Home::kFeed, .type = type, .place = index, .node = &node}));
      if (is_pixels) operand = PixelsToFloats(operand, node);
    }
    return absl::OkStatus();
  }

  // (x - 127.5) / 127.5 rounds once, and so gives the bits of augment::ToFloat().
  PlanOperand PixelsToFloats(const PlanOperand& pixels, const Node& node) {
    const auto add = [&](std::string_view op, std::vector<PlanOperand> inputs) {
      return plan_.AppendOp(op, std::move(inputs), {kF32, pixels.type.shape},
                            devices_.IndexOf(node.device), &node);
    };
    const PlanOperand middle = plan_.AddConstant(Tensor::Scalar(127.5));
    return add("Div", {add("Sub", {add("Cast", {pixels}), middle}), middle});
  }

  void MarkNeeded(const RunRequest& request) {
    std::map<std::string_view, std::vector<int>> members;
    for (int id = 0; id < graph_.num_nodes(); ++id) {
      const Node& node = graph_.node(id);
      if (node.op->kind == OpKind::kCollective) members[node.attrs.text("group")].push_back(id);
    }
    std::vector<int> pending;
    for (const Output& fetch : request.fetches) pending.push_back(fetch.id());
    for (const Operation& target : request.targets) pending.push_back(target.id());
    const auto add = [&](const std::vector<int>& ids) {
      pending.insert(pending.end(), ids.begin(), ids.end());
    };
    while (!pending.empty()) {
      const int id = pending.back();
      pending.pop_back();
      if (needed_[id] || operands_[id].value != kNone) continue;
      needed_[id] = true;
      const Node& node = graph_.node(id);
      add(node.inputs);
      add(node.control_inputs);
      if (node.op->kind == OpKind::kCollective)
        add(std::exchange(members[node.attrs.text("group")], {}));
    }
  }

  absl::Status LowerNode(const Node& node, PlanOperand& result) {
    if (node.op->kind == OpKind::kPlaceholder)
      return Invalid("the run needs it, but does not feed it");
    std::vector<PlanOperand> inputs = InputsOf(node, operands_);
    const std::vector<TensorType> types = TypesOf(inputs);
    BELFRY_ASSIGN_OR_RETURN(result.type, InferType(graph_, node, types));
    if (!result.type.shape.is_known())
      return Invalid("its shape rule leaves ", result.type.shape, " unknown");

    switch (node.op->kind) {
      case OpKind::kPlaceholder:
      case OpKind::kGroup:
        break;
      case OpKind::kView:
        result.value = inputs[0].value;
        break;
      case OpKind::kConstant:
        result = plan_.AddConstant(node.attrs.tensor("value"), &node);
        break;
      case OpKind::kRead:
        result.value = Read(node);
        break;
      case OpKind::kAssign:
        new_values_[node.variable] = inputs[0].value;
        break;
      case OpKind::kCollective:
        return Join(node, inputs[0], result);
      case OpKind::kRandom:
        result.value = Draw(node, result.type);
        break;
      case OpKind::kPure:
      case OpKind::kChecked: {
        BELFRY_ASSIGN_OR_RETURN(result.value, ops_.Lower(node, std::move(inputs), result.type));
        break;
      }
    }
    return absl::OkStatus();
  }

  int Draw(const Node& node, const TensorType& type) {
    Step& step = plan_.steps.emplace_back(
        plan_.MakeOp(node.op->name, {RunCount()}, type, devices_.IndexOf(node.device), &node));
    step.attrs = &plan_.own_attrs.emplace_back(RandomKernelAttrs(seed_, node.name));
    return step.outputs[0];
  }

  int Read(const Node& node) {
    if (const auto assigned = new_values_.find(node.variable); assigned != new_values_.end()) {
      return assigned->second;
    }
    int& value = old_values_[node.variable];
    if (value == kNone) {
      value = plan_.AddValue({.home = Home::kVariable,
                              .type = node.type,
                              .device = devices_.IndexOf(graph_.variable(node.variable).device),
                              .place = node.variable,
                              .node = &node});
    }
    return value;
  }

  PlanOperand RunCount() {
    if (run_count_ == kNone)
      run_count_ = plan_.AddValue({.home = Home::kRunCount, .type = {kI64, {}}});
    return plan_.OperandOf(run_count_);
  }

  // Fills in one rank of its group's step.
  absl::Status Join(const Node& node, const PlanOperand& input, PlanOperand& result) {
    const int64_t size = node.attrs.integer("size");
    const auto [entry, is_first] =
        groups_.try_emplace(node.attrs.text("group"), plan_.steps.size());
    if (is_first) {
      const int root = static_cast<int>(node.attrs.integer("root"));
      plan_.steps.push_back(
          {.kind = Step::Kind::kCollective,
           .node = &node,
           .inputs = std::vector<PlanOperand>(size, {kNone, input.type}),
           .outputs = std::vector<int>(size, kNone),
           .attrs = &node.attrs,
           .routes = {{root < 0 ? Route::Kind::kAllReduce : Route::Kind::kBroadcast, root}}});
    }
    Step& step = plan_.steps[entry->second];
    const int64_t rank = node.attrs.integer("rank");
    if (size != std::ssize(step.inputs) ||
        node.attrs.integer("root") != step.attrs->integer("root") || step.outputs[rank] != kNone) {
      return Invalid("its op, rank, size or root clashes with that of ", step.node->Describe());
    }
    if (input.type != step.inputs[rank].type) {
      return Invalid("it is given ", input.type, ", but ", step.node->Describe(), " is given ",
                     step.inputs[rank].type);
    }
    step.inputs[rank] = input;
    result.value = step.outputs[rank] = plan_.AddValue(
        {.type = input.type, .device = devices_.IndexOf(node.device), .node = &node});
    return absl::OkStatus();
  }

  static absl::Status CheckComplete(const Step& step) {
    for (size_t rank = 0; rank < step.outputs.size(); ++rank) {
      if (step.outputs[rank] != kNone) continue;
      return Invalid(step.node->Describe(), ": its group ", Quoted(step.attrs->text("group")),
                     " lacks the participant of rank ", rank, " among ", step.outputs.size(),
                     "; every tower must build the same collectives");
    }
    return absl::OkStatus();
  }

  const GraphData& graph_;
  const DeviceSet& devices_;
  uint64_t seed_;
  Plan plan_;
  OpLowering ops_{plan_, devices_};
  std::vector<PlanOperand> operands_;  // By node.
  std::vector<bool> needed_;
  std::vector<int> old_values_;  // By variable.
  std::map<int, int> new_values_;
  std::map<std::string_view, size_t> groups_;  // Their steps.
  int run_count_ = kNone;
};

}  // namespace

absl::StatusOr<Plan> Lower(const GraphData& graph, const RunRequest& request,
                           const DeviceSet& devices, uint64_t seed) {
  return Lowering(graph, devices, seed).Run(request);
}

}  // namespace belfry::internal
