// Kahn's topological sort, which always takes the earliest step that is ready, and so moves nothing
// that is already in order.
#include <algorithm>
#include <functional>
#include <queue>

#include "belfry/base/status.h"
#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {

absl::Status SortSteps(Plan& plan) {
  const auto is_collective = [](const Step& step) { return step.kind == Step::Kind::kCollective; };
  if (std::ranges::none_of(plan.steps, is_collective)) return absl::OkStatus();

  const std::vector<int> producers = plan.Producers();
  std::vector<int> missing(plan.steps.size());
  std::vector<std::vector<int>> readers(plan.steps.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    ForEachDependency(plan.steps[index], [&](int value) {
      if (producers[value] == kNone) return;
      ++missing[index];
      readers[producers[value]].push_back(index);
    });
    if (missing[index] == 0) ready.push(index);
  }
  std::vector<Step> sorted;
  while (!ready.empty()) {
    const int index = ready.top();
    ready.pop();
    sorted.push_back(std::move(plan.steps[index]));
    for (const int reader : readers[index]) {
      if (--missing[reader] == 0) ready.push(reader);
    }
  }
  for (size_t index = 0; index < missing.size(); ++index) {
    if (missing[index] > 0 && is_collective(plan.steps[index])) {
      return Invalid(plan.steps[index].node->Describe(),
                     ": it would wait for ever, as another member's input depends on its result; "
                     "build collectives in the same order in every tower");
    }
  }
  plan.steps = std::move(sorted);
  return absl::OkStatus();
}

}  // namespace belfry::internal
