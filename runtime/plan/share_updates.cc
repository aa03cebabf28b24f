// An update that computes its own gradient, or looks its rows up, is too much work for the
// variable's device alone. CPUs share their memory, so each writes a part of the variable, in a
// step like the original whose results are other names for the same memory.
#include <algorithm>
#include <map>

#include "belfry/base/status.h"
#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

constexpr int64_t kLeastShare = 1 << 15;  // In elements.

// How many elements it updates, if it is of those kinds.
int64_t SizeOfUpdate(const Step& step) {
  if (step.kind == Step::Kind::kLoop)
    return step.loop.gradients.empty() ? 0 : step.loop.shape.num_elements();
  if (step.op != "belfry.UpdateRows") return 0;
  return step.attrs->integer("terms") * step.inputs[1].type.shape.num_elements();
}

}  // namespace

absl::Status ShareUpdates(Plan& plan, DeviceSet& devices) {
  // Those that the run keeps busy anyway.
  std::vector<int> cpus;
  std::vector<bool> is_read(plan.values.size());
  for (const Step& step : plan.steps) {
    if (step.is_product() && !devices.IsGpu(step.device) &&
        std::ranges::count(cpus, step.device) == 0)
      cpus.push_back(step.device);
    ForEachInput(step, [&](int value) { is_read[value] = true; });
  }
  const auto is_final = [&](int value) {
    return plan.values[value].home == Value::Home::kVariable && !is_read[value];
  };
  std::map<int, std::vector<Step>> replacements;
  std::multimap<int, int> other_shares;  // By the original's first result.
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    Step& step = plan.steps[index];
    for (const int awaited : std::vector(step.after)) {
      for (auto [other, end] = other_shares.equal_range(awaited); other != end; ++other)
        step.after.push_back(other->second);
    }
    const auto shares =
        static_cast<int>(std::min(std::ssize(cpus), SizeOfUpdate(step) / kLeastShare));
    const auto owner = std::ranges::find(cpus, step.device);
    if (shares < 2 || owner == cpus.end() || !std::ranges::all_of(step.outputs, is_final) ||
        !step.kernel->TakeShare(0, shares))
      continue;
    step.flops /= shares;
    std::vector<Step>& parts = replacements[index] = std::vector(shares, step);
    for (int share = 1; share < shares; ++share) {
      Step& part = parts[share];
      part.device = cpus[(owner - cpus.begin() + share) % cpus.size()];
      for (int& output : part.outputs) output = plan.AddValue(plan.values[output]);
      BELFRY_ASSIGN_OR_RETURN(part.kernel, plan.KernelFor(part, devices.device(part.device)));
      part.kernel->TakeShare(share, shares);
      other_shares.emplace(step.outputs[0], part.outputs[0]);
    }
  }
  if (!replacements.empty()) plan.ReplaceSteps(std::move(replacements));
  return absl::OkStatus();
}

}  // namespace belfry::internal
