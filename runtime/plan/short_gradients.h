// The products whose results are larger than their operands, and need never be stored.
#ifndef BELFRY_RUNTIME_PLAN_SHORT_GRADIENTS_H_
#define BELFRY_RUNTIME_PLAN_SHORT_GRADIENTS_H_

#include <optional>

#include "belfry/runtime/plan/plan.h"

namespace belfry::internal {

// The step as the gradient of a convolution's filter, if a CPU's loop should compute it.
std::optional<ConvGeometry> ShortGradientOf(const Plan& plan, const Step& step,
                                            const DeviceSet& devices);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_SHORT_GRADIENTS_H_
