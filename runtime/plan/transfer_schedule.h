// The order in which a whole job's steps run and its values travel. Every process works out the
// same.
#ifndef BELFRY_RUNTIME_PLAN_TRANSFER_SCHEDULE_H_
#define BELFRY_RUNTIME_PLAN_TRANSFER_SCHEDULE_H_

#include <string>
#include <variant>
#include <vector>

#include "belfry/runtime/cluster/network.h"
#include "belfry/runtime/plan/plan.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

// Values that travel together.
struct Transfer {
  ExchangeSpec spec;
  std::vector<int> devices;                     // Of a sum's ranks.
  std::vector<std::vector<PlanOperand>> terms;  // By tensor, and then by sender.
  std::vector<std::vector<int>> results;  // By tensor: the values that stand for what arrives.
  const Node* node = nullptr;             // The first tensor's.
  bool is_gradient = false;
  int64_t bytes = 0;

  std::string Describe() const;
};

// Takes the plan's steps, whose collectives are all sums between processes, and gives them back
// with transfers in their place and wherever a value is needed in another process. All that needs
// n transfers in a row comes before all that needs more, so a process waits as late as it can.
std::vector<std::variant<Step, Transfer>> ScheduleTransfers(Plan& plan, const DeviceSet& devices,
                                                            const MpiOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_TRANSFER_SCHEDULE_H_
