#include "belfry/layers/gan_losses.h"

#include "belfry/ops/activation_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

Output SquaredSlopes(const Output& scores, const Output& samples) {
  return Sum(Square(Flatten(Gradient(scores, samples))), {1});
}

}  // namespace

GanLosses SigmoidGanLosses(Input on_real, Input on_fake) {
  const CallSite site(on_real);
  const Output real = Mean(Softplus(-on_real));
  const Output fake = Mean(Softplus(on_fake));
  return {Mean(Softplus(-on_fake)), (real + fake) * 0.5};
}

GanLosses LeastSquaresGanLosses(Input on_real, Input on_fake) {
  const CallSite site(on_real);
  const Output real = Mean(Square(on_real - 1));
  const Output fake = Mean(Square(on_fake));
  return {Mean(Square(on_fake - 1)) * 0.5, (real + fake) * 0.5};
}

GanLosses HingeGanLosses(Input on_real, Input on_fake) {
  const CallSite site(on_real);
  const Output real = Mean(Relu(1 - on_real));
  const Output fake = Mean(Relu(1 + on_fake));
  return {-Mean(on_fake), real + fake};
}

GanLosses WassersteinGanLosses(Input on_real, Input on_fake) {
  const CallSite site(on_real);
  const Output fake = Mean(on_fake);
  return {-fake, fake - Mean(on_real)};
}

Output GradientPenalty(Input scores, const Output& samples) {
  const CallSite site(scores);
  return Mean(Square(Sqrt(SquaredSlopes(scores, samples)) - 1));
}

Output R1Penalty(Input scores, const Output& samples) {
  const CallSite site(scores);
  return Mean(SquaredSlopes(scores, samples)) * 0.5;
}

Output RandomMix(Input real, Input fake) {
  const CallSite site(real);
  Dims dims = {DimOf(real, 0)};
  dims.resize(real.rank(), 1);
  return real + internal::ScaledDifference(fake, real, RandomUniform(dims, 0, 1, real.dtype()));
}

}  // namespace belfry
