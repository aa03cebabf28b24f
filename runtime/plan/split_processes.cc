// Cuts one process's plan from the whole job's.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "belfry/base/status.h"
#include "belfry/runtime/cluster/agreement.h"
#include "belfry/runtime/plan/passes.h"
#include "belfry/runtime/plan/transfer_schedule.h"

namespace belfry::internal {
namespace {

// Each transfer's steps come after those that began the one before. So all processes begin theirs
// in one order, and none waits for a transfer before it has begun all earlier ones.
class Splitter {
 public:
  Splitter(Plan& plan, const DeviceSet& devices)
      : plan_(plan), devices_(devices), network_(*devices.network()) {}

  absl::Status Run(std::vector<std::variant<Step, Transfer>> schedule) {
    for (auto& stage : schedule) {
      if (const auto* transfer = std::get_if<Transfer>(&stage)) {
        BELFRY_RETURN_IF_ERROR(WithContext(Add(*transfer), transfer->node->Describe()));
      } else if (Step& step = std::get<Step>(stage); !DeviceSet::IsRemote(step.device)) {
        for (PlanOperand& operand : step.inputs) operand = Local(operand);
        plan_.steps.push_back(std::move(step));
      }
    }
    std::erase_if(plan_.commits, [&](const Commit& commit) {
      return DeviceSet::IsRemote(devices_.DeviceOfVariable(commit.variable));
    });
    for (Commit& commit : plan_.commits) commit.value = Local({commit.value}).value;
    for (PlanOperand& fetch : plan_.fetches) fetch = Local(fetch);
    for (Value& value : plan_.values) {
      if (DeviceSet::IsRemote(value.device)) value = {.home = Value::Home::kConstant};
    }
    return absl::OkStatus();
  }

 private:
  PlanOperand Local(PlanOperand operand) const {
    if (const auto found = arrived_.find(operand.value); found != arrived_.end()) {
      operand.value = found->second;
    }
    return operand;
  }

  std::vector<PlanOperand> TermOf(const Transfer& transfer, int term) const {
    std::vector<PlanOperand> inputs;
    for (const std::vector<PlanOperand>& tensor : transfer.terms)
      inputs.push_back(Local(tensor[term]));
    return inputs;
  }

  absl::Status Add(const Transfer& transfer) {
    const ExchangeSpec& spec = transfer.spec;
    std::vector<int> terms;
    for (int term = 0; term < std::ssize(spec.senders); ++term) {
      if (spec.senders[term] == network_.rank()) terms.push_back(term);
    }
    if (Collective* const collective = BackendsCollective(transfer)) {
      return AddOnDevices(transfer, terms, *collective);
    }
    const bool is_addressed = spec.receiver == kEveryProcess || spec.receiver == network_.rank();
    if (terms.empty() && !is_addressed) return absl::OkStatus();
    const bool receives = is_addressed && (terms.empty() || !transfer.devices.empty());
    if (terms.empty()) terms.push_back(Exchange::kNoTerm);
    return AddOnNetwork(transfer, terms, receives);
  }

  // For a sum in which every process has a part, and every rank a device of its own.
  Collective* BackendsCollective(const Transfer& transfer) {
    const std::vector<int>& senders = transfer.spec.senders;
    const std::vector<int>& ranks = transfer.devices;
    if (ranks.empty() || transfer.spec.is_ordered) return nullptr;
    const auto [entry, is_new] = collectives_.try_emplace(ranks);
    const auto is_like_first = [&](int device) {
      return devices_.name(device).kind == devices_.name(ranks[0]).kind;
    };
    if (is_new && std::set(ranks.begin(), ranks.end()).size() == ranks.size() &&
        std::ssize(std::set(senders.begin(), senders.end())) == network_.size() &&
        std::ranges::all_of(ranks, is_like_first)) {
      std::vector<Device*> members;
      for (const int device : ranks) {
        members.push_back(DeviceSet::IsRemote(device) ? nullptr : &devices_.device(device));
      }
      if (auto joined = devices_.backend().JoinCollective(members, network_)) {
        entry->second = plan_.collectives.emplace_back(std::move(joined)).get();
      }
    }
    return entry->second;
  }

  absl::Status AddOnDevices(const Transfer& transfer, const std::vector<int>& terms,
                            Collective& collective) {
    const std::vector<TensorType>& tensors = transfer.spec.tensors;
    const CollectiveSpec sums = {tensors, std::vector<Route>(tensors.size()),
                                 transfer.spec.bfloat16_wire};
    ++plan_.collective_buckets;
    std::vector<int> after = std::exchange(latest_, {});
    for (const int term : terms) {
      for (const PlanOperand& operand : TermOf(transfer, term)) after.push_back(operand.value);
    }
    for (const int term : terms) {
      Step step{.kind = Step::Kind::kCollective,
                .node = transfer.node,
                .device = transfer.devices[term],
                .stream = StreamUse::kCommunication,
                .inputs = TermOf(transfer, term),
                .after = after,
                .joined_to_next = term != terms.back()};
      for (const std::vector<int>& tensor : transfer.results) step.outputs.push_back(tensor[term]);
      BELFRY_ASSIGN_OR_RETURN(step.kernel, collective.CreateKernel(sums, term));
      latest_.push_back(step.outputs[0]);
      plan_.steps.push_back(std::move(step));
    }
    return absl::OkStatus();
  }

  absl::Status AddOnNetwork(const Transfer& transfer, const std::vector<int>& terms,
                            bool receives) {
    const TensorType nothing{kU8, {0}};
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Exchange> exchange,
                            network_.CreateExchange(transfer.spec));
    const std::vector<int> earlier = std::exchange(latest_, {});
    for (const int term : terms) {
      Step send{.kind = Step::Kind::kSend,
                .node = transfer.node,
                .device = devices_.relay(),
                .after = earlier};
      if (term != Exchange::kNoTerm) {
        send.inputs = TermOf(transfer, term);
        const int source = plan_.values[send.inputs[0].value].device;
        if (source != kHost && devices_.OnHost(source)) send.device = source;
      }
      BELFRY_ASSIGN_OR_RETURN(send.kernel, exchange->CreateKernel({transfer.spec.tensors}, term));
      latest_.push_back(plan_.AddOutput(send, nothing));
      plan_.steps.push_back(std::move(send));
    }

    Step receive{.kind = Step::Kind::kReceive,
                 .node = transfer.node,
                 .device = devices_.relay(),
                 .after = latest_,
                 .kernel = exchange->CreateReceiver()};
    for (size_t tensor = 0; receives && tensor < transfer.results.size(); ++tensor) {
      const int value = plan_.AddOutput(receive, transfer.spec.tensors[tensor]);
      for (const int result : transfer.results[tensor]) arrived_[result] = value;
    }
    plan_.AddOutput(receive, nothing);
    plan_.steps.push_back(std::move(receive));
    plan_.collectives.push_back(std::move(exchange));
    return absl::OkStatus();
  }

  Plan& plan_;
  const DeviceSet& devices_;
  Network& network_;
  std::map<int, int> arrived_;  // For a value of the whole job's plan, the one that holds it here.
  std::vector<int> latest_;     // Outputs of the steps that began the latest transfer.
  std::map<std::vector<int>, Collective*> collectives_;
};

}  // namespace

absl::Status SplitAmongProcesses(Plan& plan, const DeviceSet& devices, const MpiOptions& options) {
  std::vector<std::variant<Step, Transfer>> schedule = ScheduleTransfers(plan, devices, options);
  std::vector<std::string> lines;
  for (const auto& stage : schedule) {
    if (const auto* transfer = std::get_if<Transfer>(&stage)) lines.push_back(transfer->Describe());
  }
  BELFRY_RETURN_IF_ERROR(RequireSame(*devices.network(), "order of collectives", lines));
  return Splitter(plan, devices).Run(std::move(schedule));
}

}  // namespace belfry::internal
