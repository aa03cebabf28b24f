// Rules that turn gradients into steps. They are made of ordinary ops, which the planner fuses into
// one pass over each variable.
#ifndef BELFRY_TRAINERS_OPTIMIZER_H_
#define BELFRY_TRAINERS_OPTIMIZER_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "belfry/graph/builder.h"
#include "belfry/trainers/learning_rate.h"

namespace belfry {

// The variables that a trainer keeps for an optimizer. They are created on first use.
class OptimizerState {
 public:
  // Shaped and placed like `variable`.
  virtual Variable Slot(const Variable& variable, std::string_view name, double initial) = 0;
  // An f64 scalar of the optimizer as a whole.
  virtual Variable Scalar(std::string_view name, double initial) = 0;
  // Assigns as a part of the update.
  virtual void Write(const Variable& variable, Input value) = 0;

 protected:
  ~OptimizerState() = default;
};

// Holds no state itself. Objectives that are given the same object share its rate and its scalars:
// one Adam that serves two objectives counts two updates a step.
class Optimizer {
 public:
  explicit Optimizer(LearningRate learning_rate, double weight_decay = 0)
      : learning_rate_(std::move(learning_rate)), weight_decay_(weight_decay) {}
  virtual ~Optimizer() = default;

  const LearningRate& learning_rate() const { return learning_rate_; }
  // Each update also takes rate * weight_decay * w from w, apart from the gradient.
  double weight_decay() const { return weight_decay_; }
  // That of one variable, for a rule that spares some.
  virtual double WeightDecayOf(const Variable& /*variable*/) const { return weight_decay_; }

  // Called once for each update. From an f64 rate it gives the one that Step() gets, cast.
  virtual Output BeginUpdate(const Output& rate, OptimizerState& /*state*/) const { return rate; }
  // What to subtract from `variable`.
  virtual Output Step(const Variable& variable, const Output& gradient, const Output& rate,
                      OptimizerState& state) const = 0;

 private:
  LearningRate learning_rate_;
  double weight_decay_;
};

using OptimizerPtr = std::shared_ptr<const Optimizer>;

// step = rate * g
OptimizerPtr Sgd(LearningRate rate);

// a = momentum * a + g, step = rate * a
OptimizerPtr Momentum(LearningRate rate, double momentum = 0.9,
                      Location location = Location::current());

struct RmsPropOptions {
  double decay = 0.9;
  double epsilon = 1e-10;
};
// s starts at 1 and follows g^2, step = rate * g / sqrt(s + epsilon)
OptimizerPtr RmsProp(LearningRate rate, RmsPropOptions options = {},
                     Location location = Location::current());

struct AdamOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};
// step = rate * sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(v) + epsilon)
OptimizerPtr Adam(LearningRate rate, AdamOptions options = {},
                  Location location = Location::current());
// Decays the variables that `pattern` matches, by default all.
OptimizerPtr AdamW(LearningRate rate, double weight_decay, AdamOptions options = {},
                   std::string pattern = "", Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_TRAINERS_OPTIMIZER_H_
