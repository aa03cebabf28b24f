#include "belfry/layers/pointwise.h"

#include "belfry/graph/build_state.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/layer.h"
#include "belfry/layers/layer_internal.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/op_building.h"

namespace belfry {

Layer PReLU(std::string name, double initial, Location location) {
  const auto build = [initial](const Output& x) {
    return LeakyRelu(x, GetWeight("alpha", {}, {ConstantInit(initial), x.dtype()}));
  };
  return ScopedLayer(std::move(name), build, location);
}

bool internal::DropsOut(const DropoutOptions& options) {
  const std::optional<bool> training = ArgScope<DropoutOptions>::Resolve(options).training;
  return training ? *training : IsTrainingTower("Dropout");
}

Layer Dropout(double rate, DropoutOptions options, Location location) {
  return [=](Input x) -> Output {
    const CallSite site(location);
    if (!(rate >= 0 && rate < 1))
      internal::Fail("Dropout's rate must be at least 0 and below 1, not ", rate);
    if (rate == 0 || !internal::DropsOut(options)) return x;
    return internal::DropElements(x, rate);
  };
}

}  // namespace belfry
