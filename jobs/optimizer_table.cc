// The optimizers that a configuration can name.
#include "belfry/jobs/kind_table.h"
#include "belfry/jobs/optimization_keys.h"

namespace belfry {
namespace internal {
namespace {

OptimizerPtr ReadMomentum(const OptimizerRequest& request) {
  return Momentum(request.rate, request.section.Number("momentum", 0.9, kBelowOne));
}

OptimizerPtr ReadRmsProp(const OptimizerRequest& request) {
  const RmsPropOptions defaults;
  return RmsProp(request.rate,
                 {.decay = request.section.Number("rho", defaults.decay, kBelowOne),
                  .epsilon = request.section.Number("epsilon", defaults.epsilon, kTiny)});
}

// A GAN's defaults are DCGAN's.
AdamOptions ReadAdamOptions(const OptimizerRequest& request) {
  const Config& section = request.section;
  const AdamOptions defaults;
  return {
      .beta1 = section.Number("beta1", request.is_adversarial ? 0.5 : defaults.beta1, kBelowOne),
      .beta2 = section.Number("beta2", defaults.beta2, kBelowOne),
      .epsilon = section.Number("epsilon", defaults.epsilon, kTiny)};
}

OptimizerPtr ReadAdam(const OptimizerRequest& request) {
  return Adam(request.rate, ReadAdamOptions(request));
}

OptimizerPtr ReadAdamW(const OptimizerRequest& request) {
  const AdamOptions options = ReadAdamOptions(request);
  const double decay = request.section.Number("weight_decay", 0.01, kNotNegative);
  return AdamW(request.rate, decay, options,
               ReadPattern(request.section, "weight_decay_pattern", ""));
}

}  // namespace

KindTable<OptimizerKind>& Optimizers() {
  static KindTable<OptimizerKind> table({
      {"adam", ReadAdam},
      {"adamw", ReadAdamW, /*decays_weights=*/true},
      {"sgd", [](const OptimizerRequest& request) { return Sgd(request.rate); }},
      {"momentum", ReadMomentum},
      {"rmsprop", ReadRmsProp},
  });
  return table;
}

}  // namespace internal

absl::Status RegisterOptimizer(OptimizerKind kind) {
  return internal::Optimizers().Add(std::move(kind));
}

}  // namespace belfry
