#include "belfry/trainers/objective.h"

#include "belfry/graph/build_state.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/variable_patterns.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {
namespace {

void CheckLimit(double limit, Location location) {
  const CallSite site(location);
  if (!(limit > 0)) internal::Fail("a limit to clip at must be positive, not ", limit);
}

// A processor that replaces each gradient on its own, beside its variable.
GradientProcessor ForEachGradient(std::function<Output(const VariableGradient&)> change,
                                  Location location) {
  return [change = std::move(change), location](std::vector<VariableGradient>& gradients) {
    const CallSite site(location);
    for (VariableGradient& entry : gradients) {
      const DeviceScope beside(entry.variable.device());
      entry.gradient = change(entry);
    }
  };
}

// What to divide the gradients by so that their squares can be added up: 1 unless they are huge.
Output UnitOf(const std::vector<VariableGradient>& gradients) {
  constexpr double kHuge = 1e12;  // A float holds the sum of 2^40 such squares.
  std::vector<Output> extremes;
  for (const VariableGradient& entry : gradients) {
    const DeviceScope beside(entry.variable.device());
    extremes.push_back(Cast(Max(Abs(entry.gradient)), kF64));
  }
  Output largest = extremes[0];
  for (size_t i = 1; i < extremes.size(); ++i) largest = Maximum(largest, extremes[i]);
  return Select(Greater(largest, kHuge), largest, 1);
}

}  // namespace

GradientProcessor ClipByValue(double limit, Location location) {
  CheckLimit(limit, location);
  return ForEachGradient(
      [limit](const VariableGradient& entry) { return Clip(entry.gradient, -limit, limit); },
      location);
}

GradientProcessor ClipByGlobalNorm(double limit, Location location) {
  CheckLimit(limit, location);
  return [limit, location](std::vector<VariableGradient>& gradients) {
    const CallSite site(location);
    if (gradients.empty()) return;
    const Output unit = UnitOf(gradients);
    const auto shrink = [&](const VariableGradient& entry) {
      return entry.gradient / Cast(unit, entry.gradient.dtype());
    };
    ForEachGradient(shrink, location)(gradients);
    std::vector<Output> squares;
    for (const VariableGradient& entry : gradients) {
      const DeviceScope beside(entry.variable.device());
      squares.push_back(Cast(Sum(Square(entry.gradient)), kF64));
    }
    const Output factor = Minimum(limit / Sqrt(AddN(squares)), unit);
    const auto scale = [&](const VariableGradient& entry) {
      return entry.gradient * Cast(factor, entry.gradient.dtype());
    };
    ForEachGradient(scale, location)(gradients);
  };
}

GradientProcessor WeightDecay(double decay, std::string pattern, Location location) {
  const auto add = [decay, pattern = std::move(pattern)](const VariableGradient& entry) {
    if (!internal::Selects("the weight decay", pattern, entry.variable)) return entry.gradient;
    return entry.gradient + decay * entry.variable.Read();
  };
  return ForEachGradient(add, location);
}

Constraint ClipWeights(double limit, std::string pattern, Location location) {
  CheckLimit(limit, location);
  return [limit, pattern = std::move(pattern), location](Variable variable, Output value) {
    const CallSite site(location);
    return internal::Selects("the clipping of weights", pattern, variable)
               ? Clip(value, -limit, limit)
               : value;
  };
}

}  // namespace belfry
