#include "belfry/layers/normalization.h"

#include <numeric>

#include "belfry/graph/build_state.h"
#include "belfry/graph/tower_context.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/layer.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {
namespace {

using internal::ScaledDifference;

Axes AxesBetween(int first, int last) {
  std::vector<int> axes(last - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

template <typename Options>
Output Normalize(const Output& x, const MeanAndVariance& moments, const Options& options) {
  const double epsilon = options.epsilon.value_or(1e-5);
  if (!(epsilon >= 0)) internal::Fail("epsilon must not be negative, but is ", epsilon);
  const Shape channels = {x.shape()[-1]};
  Output scale = Rsqrt(moments.variance + epsilon);
  if (options.scale.value_or(true)) {
    scale = scale *
            GetWeight("gamma", channels, {options.gamma_init.value_or(ConstantInit(1)), x.dtype()});
  }
  const Output y = ScaledDifference(x, moments.mean, scale);
  return options.center.value_or(true) ? y + GetWeight("beta", channels, {.dtype = x.dtype()}) : y;
}

struct BatchStatistics {
  MeanAndVariance moments;
  Output count;
};

BatchStatistics OverAllTowers(const BatchStatistics& own) {
  const auto& [mean, variance] = own.moments;
  const Output count = AllReduce(own.count, AcrossTowers("count"));
  const Output share = own.count / count;
  const Output joint_mean = AllReduce(share * mean, AcrossTowers("mean"));
  const Output spread = variance + Square(mean - joint_mean);
  return {{joint_mean, AllReduce(share * spread, AcrossTowers("variance"))}, count};
}

Operation MoveStatistics(const Variable& mean, const Variable& variance,
                         const BatchStatistics& batch, double momentum) {
  const auto move = [momentum](const Variable& average, const Output& value) {
    const DeviceScope beside(average.device());
    const Output old = average.Read();
    return Assign(average, old - ScaledDifference(old, value, 1 - momentum));
  };
  const DeviceScope beside(variance.device());
  // One value for each channel has the variance 0 either way.
  const Output unbiased = batch.moments.variance * (batch.count / Maximum(batch.count - 1, 1));
  return Group({move(mean, batch.moments.mean), move(variance, unbiased)});
}

Output BuildBatchNorm(const Output& x, const BatchNormOptions& options) {
  const Shape channels = {internal::ChannelsOf(x, 2)};
  const double momentum = options.momentum.value_or(0.9);
  if (!(momentum >= 0 && momentum <= 1))
    internal::Fail("the momentum must be from 0 to 1, not ", momentum);
  const BatchNormMode mode = options.mode.value_or(BatchNormMode::kByTower);
  const bool by_batch = mode == BatchNormMode::kByTower ? internal::IsTrainingTower("BatchNorm")
                                                        : mode != BatchNormMode::kFrozen;
  const Variable mean =
      GetVariable("mean/EMA", channels, {ConstantInit(0), x.dtype(), VariableRole::kModelState});
  const Variable variance = GetVariable("variance/EMA", channels,
                                        {ConstantInit(1), x.dtype(), VariableRole::kModelState});
  if (!by_batch) return Normalize(x, {mean.Read(), variance.Read()}, options);

  const Axes axes = AxesBetween(0, x.rank() - 1);
  BatchStatistics batch{Moments(x, axes), ReducedCount(x, axes)};
  TowerContext* const tower = TowerContext::Current();
  if (options.sync.value_or(false) && tower != nullptr && tower->is_training() &&
      tower->count() > 1) {
    batch = OverAllTowers(batch);
  }
  const Output y = Normalize(x, batch.moments, options);
  if (tower != nullptr && mode != BatchNormMode::kBatchOnly) {
    tower->AddUpdate({y, [=] { return MoveStatistics(mean, variance, batch, momentum); }});
  }
  return y;
}

// Over the axes from 1 on, but for the last `spared`.
Layer PerSampleNorm(std::string name, int spared, NormOptions options, Location location) {
  const auto build = [spared, own = std::move(options)](const Output& x) {
    internal::ChannelsOf(x, 2 + spared);
    return Normalize(x, Moments(x, AxesBetween(1, x.rank() - spared), kKeepDims),
                     ArgScope<NormOptions>::Resolve(own));
  };
  return ScopedLayer(std::move(name), build, location);
}

}  // namespace

Layer BatchNorm(std::string name, BatchNormOptions options, Location location) {
  const auto build = [own = std::move(options)](const Output& x) {
    return BuildBatchNorm(x, ArgScope<BatchNormOptions>::Resolve(own));
  };
  return ScopedLayer(std::move(name), build, location);
}

Layer LayerNorm(std::string name, NormOptions options, Location location) {
  return PerSampleNorm(std::move(name), 0, std::move(options), location);
}

Layer InstanceNorm(std::string name, NormOptions options, Location location) {
  return PerSampleNorm(std::move(name), 1, std::move(options), location);
}

}  // namespace belfry
