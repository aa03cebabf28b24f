// Walks back from the results. A step that may refuse its data counts as one.
#include <algorithm>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {

void RemoveDeadSteps(Plan& plan) {
  std::vector<bool> live = plan.Results();
  std::vector<Step> kept;
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (!step->may_refuse &&
        std::ranges::none_of(step->outputs, [&](int value) { return live[value]; })) {
      continue;
    }
    ForEachDependency(*step, [&](int value) { live[value] = true; });
    kept.push_back(std::move(*step));
  }
  std::ranges::reverse(kept);
  plan.steps = std::move(kept);
}

}  // namespace belfry::internal
