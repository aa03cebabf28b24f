#include "belfry/trainers/learning_rate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "belfry/graph/build_state.h"
#include "belfry/ops/math_ops.h"

namespace belfry {
namespace {

using internal::Fail;

void CheckRate(double rate) {
  if (!std::isfinite(rate) || rate < 0) Fail("a learning rate must be 0 or more, not ", rate);
}

// `remaining` maps the share of the fall that is behind to the share of its height that is left.
LearningRate Decaying(const Decay& decay, const std::function<Output(Output)>& remaining) {
  CheckRate(decay.peak);
  CheckRate(decay.end);
  if (decay.warmup_steps < 0 || decay.steps <= decay.warmup_steps) {
    Fail("a decay must end after its warm-up, but has ", decay.steps, " steps and ",
         decay.warmup_steps, " of warm-up");
  }
  if (decay.flat_steps < 0 || decay.steps <= decay.flat_steps) {
    Fail("a decay must end after its flat part, but has ", decay.steps, " steps and ",
         decay.flat_steps, " flat ones");
  }
  const auto schedule = [=](const Output& step) {
    const auto warmup = static_cast<double>(decay.warmup_steps);
    const auto start = static_cast<double>(std::max(decay.warmup_steps, decay.flat_steps));
    const Output behind = Clip((step - start) / (static_cast<double>(decay.steps) - start), 0, 1);
    const Output falling = decay.end + (decay.peak - decay.end) * remaining(behind);
    if (decay.warmup_steps == 0) return falling;
    return Select(Less(step, warmup), decay.peak * (step + 1) / warmup, falling);
  };
  const bool ends = decay.peak > 0 && decay.end == 0;
  return LearningRate(schedule, ends ? std::optional(decay.steps) : std::nullopt);
}

}  // namespace

LearningRate::LearningRate(double constant, Location location)
    : schedule_([constant](const Output& /*step*/) { return Constant(constant, kF64); }) {
  const CallSite site(location);
  CheckRate(constant);
}

LearningRate PiecewiseRate(double initial, std::vector<std::pair<int64_t, double>> changes,
                           Location location) {
  const CallSite site(location);
  CheckRate(initial);
  for (size_t i = 0; i < changes.size(); ++i) {
    CheckRate(changes[i].second);
    if (i > 0 && changes[i].first <= changes[i - 1].first) {
      Fail("the steps of a piecewise rate must rise, but ", changes[i].first, " follows ",
           changes[i - 1].first);
    }
  }
  return LearningRate([initial, changes = std::move(changes)](const Output& step) {
    Output rate = Constant(initial, kF64);
    for (const auto& [from, value] : changes) {
      rate = Select(Less(step, static_cast<double>(from)), rate, value);
    }
    return rate;
  });
}

LearningRate PolynomialRate(Decay decay, double power, Location location) {
  const CallSite site(location);
  if (!(power > 0)) Fail("the power of a polynomial rate must be positive, not ", power);
  return Decaying(decay, [power](const Output& behind) { return Pow(1 - behind, power); });
}

LearningRate CosineRate(Decay decay, Location location) {
  const CallSite site(location);
  return Decaying(decay,
                  [](const Output& behind) { return (1 + Cos(std::numbers::pi * behind)) / 2; });
}

}  // namespace belfry
