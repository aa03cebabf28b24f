#include "belfry/trainers/optimizer.h"

#include <cmath>

#include "belfry/graph/build_state.h"
#include "belfry/graph/variable_patterns.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"

namespace belfry {
namespace {

void CheckFraction(std::string_view name, double value) {
  if (!(value >= 0 && value < 1)) {
    internal::Fail(name, " must be at least 0 and below 1, not ", value);
  }
}

void CheckNotNegative(std::string_view name, double value) {
  if (!std::isfinite(value) || value < 0) internal::Fail(name, " must be 0 or more, not ", value);
}

// Moves `average` towards `value`, and gives its new value.
Output Follow(const Variable& average, const Output& value, double decay, OptimizerState& state) {
  const Output old = average.Read();
  const Output moved = old + internal::ScaledDifference(value, old, 1 - decay);
  state.Write(average, moved);
  return moved;
}

class SgdRule final : public Optimizer {
 public:
  using Optimizer::Optimizer;

  Output Step(const Variable& /*variable*/, const Output& gradient, const Output& rate,
              OptimizerState& /*state*/) const override {
    return rate * gradient;
  }
};

class MomentumRule final : public Optimizer {
 public:
  MomentumRule(LearningRate rate, double momentum)
      : Optimizer(std::move(rate)), momentum_(momentum) {
    CheckFraction("the momentum", momentum);
  }

  Output Step(const Variable& variable, const Output& gradient, const Output& rate,
              OptimizerState& state) const override {
    const Variable slot = state.Slot(variable, "momentum", 0);
    const Output velocity = momentum_ * slot.Read() + gradient;
    state.Write(slot, velocity);
    return rate * velocity;
  }

 private:
  double momentum_;
};

class RmsPropRule final : public Optimizer {
 public:
  RmsPropRule(LearningRate rate, RmsPropOptions options)
      : Optimizer(std::move(rate)), options_(options) {
    CheckFraction("RMSProp's decay", options.decay);
    CheckNotNegative("RMSProp's epsilon", options.epsilon);
  }

  Output Step(const Variable& variable, const Output& gradient, const Output& rate,
              OptimizerState& state) const override {
    const Output s = Follow(state.Slot(variable, "s", 1), Square(gradient), options_.decay, state);
    const Output scaled = rate * gradient;
    return scaled / Sqrt(s + options_.epsilon);
  }

 private:
  RmsPropOptions options_;
};

class AdamRule final : public Optimizer {
 public:
  AdamRule(LearningRate rate, double weight_decay, AdamOptions options, std::string pattern,
           Location location)
      : Optimizer(std::move(rate), weight_decay),
        options_(options),
        pattern_(std::move(pattern)),
        location_(location) {
    CheckFraction("Adam's beta1", options.beta1);
    CheckFraction("Adam's beta2", options.beta2);
    CheckNotNegative("Adam's epsilon", options.epsilon);
    CheckNotNegative("the weight decay", weight_decay);
  }

  double WeightDecayOf(const Variable& variable) const override {
    const internal::SourceGuard at_caller;
    const CallSite site(location_);
    return weight_decay() != 0 && internal::Selects("AdamW", pattern_, variable) ? weight_decay()
                                                                                 : 0;
  }

  Output BeginUpdate(const Output& rate, OptimizerState& state) const override {
    const Variable updates = state.Scalar("t", 0);
    const Output t = updates.Read() + 1;
    state.Write(updates, t);
    const Output raised = rate * Sqrt(1 - Pow(options_.beta2, t));
    return raised / (1 - Pow(options_.beta1, t));
  }

  Output Step(const Variable& variable, const Output& gradient, const Output& rate,
              OptimizerState& state) const override {
    const Output m = Follow(state.Slot(variable, "m", 0), gradient, options_.beta1, state);
    const Output v = Follow(state.Slot(variable, "v", 0), Square(gradient), options_.beta2, state);
    const Output scaled = rate * m;
    return scaled / (Sqrt(v) + options_.epsilon);
  }

 private:
  AdamOptions options_;
  std::string pattern_;
  Location location_;
};

}  // namespace

OptimizerPtr Sgd(LearningRate rate) { return std::make_shared<SgdRule>(std::move(rate)); }

OptimizerPtr Momentum(LearningRate rate, double momentum, Location location) {
  const CallSite site(location);
  return std::make_shared<MomentumRule>(std::move(rate), momentum);
}

OptimizerPtr RmsProp(LearningRate rate, RmsPropOptions options, Location location) {
  const CallSite site(location);
  return std::make_shared<RmsPropRule>(std::move(rate), options);
}

OptimizerPtr Adam(LearningRate rate, AdamOptions options, Location location) {
  return AdamW(std::move(rate), 0, options, "", location);
}

OptimizerPtr AdamW(LearningRate rate, double weight_decay, AdamOptions options, std::string pattern,
                   Location location) {
  const CallSite site(location);
  return std::make_shared<AdamRule>(std::move(rate), weight_decay, options, std::move(pattern),
                                    location);
}

}  // namespace belfry
