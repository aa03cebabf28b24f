#include "belfry/layers/gan_losses.h"

#include "belfry/graph/build_state.h"
#include "belfry/graph/layer_updates.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/adaptive_augmentation.h"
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
  AdaptAugmentation(on_real);
  const Output real = Mean(Softplus(-on_real));
  const Output fake = Mean(Softplus(on_fake));
  return {Mean(Softplus(-on_fake)), (real + fake) * 0.5};
}

GanLosses LeastSquaresGanLosses(Input on_real, Input on_fake) {
  const CallSite site(on_real);
  AdaptAugmentation(on_real, 0.5);
  const Output real = Mean(Square(on_real - 1));
  const Output fake = Mean(Square(on_fake));
  return {Mean(Square(on_fake - 1)) * 0.5, (real + fake) * 0.5};
}

GanLosses HingeGanLosses(Input on_real, Input on_fake) {
  const CallSite site(on_real);
  AdaptAugmentation(on_real);
  const Output real = Mean(Relu(1 - on_real));
  const Output fake = Mean(Relu(1 + on_fake));
  return {-Mean(on_fake), real + fake};
}

GanLosses WassersteinGanLosses(Input on_real, Input on_fake) {
  const CallSite site(on_real);
  AdaptAugmentation(on_real, on_fake);
  const Output fake = Mean(on_fake);
  return {-fake, fake - Mean(on_real)};
}

GanLosses RelativisticGanLosses(Input on_real, Input on_fake) {
  const CallSite site(on_real);
  if (!on_real.shape().IsCompatibleWith(on_fake.shape())) {
    internal::Fail("a relativistic loss compares scores in pairs, but they are ", on_real.shape(),
                   " and ", on_fake.shape());
  }
  AdaptAugmentation(on_real, on_fake);
  const Output lead = on_real - on_fake;
  return {Mean(Softplus(lead)), Mean(Softplus(-lead))};
}

Output GradientPenalty(Input scores, const Output& samples) {
  const CallSite site(scores);
  return Mean(Square(Sqrt(SquaredSlopes(scores, samples)) - 1));
}

Output R1Penalty(Input scores, const Output& samples) {
  const CallSite site(scores);
  return Mean(SquaredSlopes(scores, samples)) * 0.5;
}

Output PathLengthPenalty(Input pictures, const Output& styles, double decay) {
  const CallSite site(pictures);
  internal::RequireCurrent(styles);
  if (pictures.rank() != 4 || (styles.rank() != 2 && styles.rank() != 3)) {
    internal::Fail(
        "a path length takes pictures [batch, height, width, channels], and styles [batch, size] "
        "or [batch, layers, size], not ",
        pictures.shape(), " and ", styles.shape());
  }
  const DType dtype = pictures.dtype();
  const VariableScope scope("path_length", Reuse::kIfExists);
  const Output direction = RandomNormal(DimsOf(pictures), 0, 1, dtype);
  const Output scale = Rsqrt(ElementCount({DimOf(pictures, 1), DimOf(pictures, 2)}, dtype));
  const Output squares = Sum(Square(Gradient(pictures * (direction * scale), styles)), {-1});
  const Output lengths = Sqrt(styles.rank() == 3 ? Mean(squares, {1}) : squares);
  const Variable mean =
      GetVariable("mean", {}, {.dtype = dtype, .role = VariableRole::kTrainerState});
  const Output old = mean.Read();
  const Output next = StopGradient(old + (Mean(lengths) - old) * (1 - decay));
  internal::AddLayerUpdate({next, [=] { return Assign(mean, next); }});
  return Mean(Square(lengths - next));
}

Output RandomMix(Input real, Input fake) {
  const CallSite site(real);
  Dims dims = {DimOf(real, 0)};
  dims.resize(real.rank(), 1);
  return real + internal::ScaledDifference(fake, real, RandomUniform(dims, 0, 1, real.dtype()));
}

}  // namespace belfry
