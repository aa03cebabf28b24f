#include "belfry/layers/normalization.h"

#include <algorithm>
#include <numeric>

#include "belfry/base/log.h"
#include "belfry/graph/build_notes.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/layer_updates.h"
#include "belfry/graph/leniency.h"
#include "belfry/graph/name_pattern.h"
#include "belfry/graph/tower_context.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/embedding.h"
#include "belfry/layers/layer.h"
#include "belfry/layers/layer_internal.h"
#include "belfry/layers/linear.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/standardize.h"

namespace belfry {
namespace {

using internal::ScaledDifference;

Axes AxesBetween(int first, int last) {
  std::vector<int> axes(last - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

double EpsilonOf(const std::optional<double>& given) {
  const double epsilon = given.value_or(1e-5);
  if (!(epsilon >= 0)) internal::Fail("epsilon must not be negative, but is ", epsilon);
  return epsilon;
}

template <typename Options>
Output WithGamma(const Output& x, const Shape& shape, const Options& options) {
  if (!options.scale.value_or(true)) return x;
  return x * GetWeight("gamma", shape, {options.gamma_init.value_or(ConstantInit(1)), x.dtype()});
}

template <typename Options>
Output WithBeta(const Output& x, const Shape& shape, const Options& options) {
  return options.center.value_or(true) ? x + GetWeight("beta", shape, {.dtype = x.dtype()}) : x;
}

// `shape` is that of gamma and beta.
template <typename Options>
Output Normalize(const Output& x, const MeanAndVariance& moments, const Shape& shape,
                 const Options& options) {
  const Output scale =
      WithGamma(Rsqrt(moments.variance + EpsilonOf(options.epsilon)), shape, options);
  return WithBeta(ScaledDifference(x, moments.mean, scale), shape, options);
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

// The statistics of a single sample are not those that inference will use, and those of a single
// value leave nothing of it.
bool NeedsOtherTowers(const Output& x, BatchNormMode mode, const TowerContext& tower) {
  const int64_t fewest = x.shape()[0] != kAny ? x.shape()[0] : tower.batch_size() / tower.count();
  return fewest == 1 && (mode == BatchNormMode::kByTower ||
                         x.shape().Subshape(1, x.rank() - 1).num_elements() == 1);
}

void WarnIfOverOneValue(const Output& x, const Axes& axes) {
  const std::vector<bool> reduced = axes.Of(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced[axis] && x.shape()[axis] != 1) return;
  }
  const std::string& layer = internal::CurrentState().variable_scope;
  if (internal::CurrentGraph().CountUse("one value in " + layer) > 0) return;
  Log(absl::StrCat("Warning: ", internal::CurrentSource().ToString(),
                   ": this layer normalizes each ", "value of ", x.shape(),
                   " by itself, so it puts out a constant."));
}

// Of the layer whose scope is open.
BatchNormMode ModeInForce(BatchNormMode mode) {
  const std::string pattern = ArgScope<internal::FrozenLayers>::Resolve({}).pattern.value_or("");
  const auto is_frozen = [&](const char* name) {
    return internal::NameMatches(internal::CurrentState().variable_scope + name, pattern);
  };
  if (pattern.empty() || (!is_frozen("gamma") && !is_frozen("mean/EMA"))) return mode;
  return mode == BatchNormMode::kByTower || mode == BatchNormMode::kFrozen
             ? BatchNormMode::kFrozen
             : BatchNormMode::kBatchOnly;
}

Output BuildBatchNorm(const Output& x, const BatchNormOptions& options) {
  const Shape channels = {internal::ChannelsOf(x, 2)};
  const double momentum = options.momentum.value_or(0.9);
  if (!(momentum >= 0 && momentum <= 1))
    internal::Fail("the momentum must be from 0 to 1, not ", momentum);
  const BatchNormMode mode = ModeInForce(options.mode.value_or(BatchNormMode::kByTower));
  const bool by_batch = mode == BatchNormMode::kByTower ? internal::IsTrainingTower("BatchNorm")
                                                        : mode != BatchNormMode::kFrozen;
  const Variable mean =
      GetVariable("mean/EMA", channels, {ConstantInit(0), x.dtype(), VariableRole::kModelState});
  const Variable variance = GetVariable("variance/EMA", channels,
                                        {ConstantInit(1), x.dtype(), VariableRole::kModelState});
  if (!by_batch) {
    return Normalize(x, {internal::ReadStatistic(mean), internal::ReadStatistic(variance)},
                     channels, options);
  }

  const Axes axes = AxesBetween(0, x.rank() - 1);
  BatchStatistics batch{internal::UncorrectedMoments(x, axes), ReducedCount(x, axes)};
  if (const TowerContext* tower = TowerContext::Current(); tower && tower->is_training()) {
    if (tower->count() > 1 && options.sync.value_or(NeedsOtherTowers(x, mode, *tower))) {
      batch = OverAllTowers(batch);
    } else if (!options.sync) {
      internal::CurrentGraph().notes().unsynchronized_norms.push_back(
          {batch.count.id(), batch.moments.variance.id()});
    }
  }
  if (mode != BatchNormMode::kBatchOnly) {
    internal::MarkAsStatistic(mean);
    internal::MarkAsStatistic(variance);
    internal::AddLayerUpdate(
        {batch.moments.variance, [=] { return MoveStatistics(mean, variance, batch, momentum); }});
  }
  return Normalize(x, batch.moments, channels, options);
}

Axes AxesOfLayerNorm(const Output& x) {
  internal::ChannelsOf(x, 2);
  const bool has_one_position = x.shape().Subshape(1, x.rank() - 1).num_elements() == 1;
  if (x.rank() != 4 && !has_one_position) {
    internal::RefuseModelHere(
        "LayerNorm needs to be told its axes for ", x.shape(),
        ". In a sequence, {.axes = {-1}} takes each position alone, as a transformer "
        "does. Naming all axes but the batch lets each position see the later ones.");
  }
  return AxesBetween(1, x.rank());
}

Axes AxesOfInstanceNorm(const Output& x) {
  internal::ChannelsOf(x, 3);
  if (x.rank() == 3) {
    internal::RefuseModelHere(
        "InstanceNorm needs to be told its axes for ", x.shape(),
        ". {.axes = {1}} takes each channel over the whole sequence, which lets each position "
        "see the later ones. {.axes = {-1}} takes each position alone.");
  }
  return AxesBetween(1, x.rank() - 1);
}

Layer PerSampleNorm(std::string name, Axes (*usual_axes)(const Output&), NormOptions options,
                    Location location) {
  const auto build = [usual_axes, own = std::move(options)](const Output& x) {
    const NormOptions all = ArgScope<NormOptions>::Resolve(own);
    const Axes axes = all.axes ? all.axes : usual_axes(x);
    internal::ChannelsOf(x, 2);
    WarnIfOverOneValue(x, axes);
    const std::vector<bool> is_reduced = axes.Of(x);
    const auto first = static_cast<int>(std::ranges::find(is_reduced, true) - is_reduced.begin());
    const Shape shape =
        x.shape().Subshape(all.per_element.value_or(false) ? first : x.rank() - 1, x.rank());
    if (first != x.rank() - 1) return Normalize(x, Moments(x, axes, kKeepDims), shape, all);
    const Output y = internal::Standardize(x, EpsilonOf(all.epsilon), /*centers=*/true);
    return WithBeta(WithGamma(y, shape, all), shape, all);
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
  return PerSampleNorm(std::move(name), AxesOfLayerNorm, std::move(options), location);
}

Layer InstanceNorm(std::string name, NormOptions options, Location location) {
  return PerSampleNorm(std::move(name), AxesOfInstanceNorm, std::move(options), location);
}

Layer RmsNorm(std::string name, NormOptions options, Location location) {
  const auto build = [own = std::move(options)](const Output& x) {
    const NormOptions all = ArgScope<NormOptions>::Resolve(own);
    const Shape channels = {internal::ChannelsOf(x, 1)};
    return WithGamma(internal::Standardize(x, EpsilonOf(all.epsilon), /*centers=*/false), channels,
                     all);
  };
  return ScopedLayer(std::move(name), build, location);
}

// The moments of each channel come first, so that every pass over `x` runs along whole pixels.
Layer GroupNorm(std::string name, int64_t groups, NormOptions options, Location location) {
  const auto build = [groups, own = std::move(options)](const Output& x) {
    const NormOptions all = ArgScope<NormOptions>::Resolve(own);
    const int64_t channels = internal::ChannelsOf(x, 2);
    if (groups < 1 || channels % groups != 0)
      internal::Fail(channels, " channels cannot be divided into ", groups, " groups");
    const auto [mean, variance] = Moments(x, AxesBetween(1, x.rank() - 1), kKeepDims);
    const Dims apart = {DimOf(x, 0), groups, channels / groups};
    const MeanAndVariance between = Moments(Reshape(mean, apart), {2}, kKeepDims);
    const Output spread = between.variance + Mean(Reshape(variance, apart), {2}, kKeepDims);
    const auto by_channel = [&, dims = DimsOf(mean)](const Output& value) {
      return Reshape(BroadcastTo(value, apart), dims);
    };
    return Normalize(x, {by_channel(between.mean), by_channel(spread)}, {channels}, all);
  };
  return ScopedLayer(std::move(name), build, location);
}

Layer ConditionalBatchNorm(std::string name, Output condition, int64_t classes,
                           BatchNormOptions options, Location location) {
  options.scale = false;
  options.center = false;
  const auto build = [condition, classes, own = std::move(options)](const Output& x) {
    const int64_t channels = internal::ChannelsOf(x, 2);
    if (condition.rank() != (classes > 0 ? 1 : 2) || IsFloat(condition.dtype()) == (classes > 0)) {
      internal::Fail("the condition must be labels [batch], with the number of classes, or floats ",
                     "[batch, size], without; not ", condition.type(), " with ", classes,
                     " classes");
    }
    Dims dims(x.rank(), 1);
    dims.front() = DimOf(condition, 0);
    dims.back() = channels;
    const auto from_condition = [&](const char* part) {
      const Layer layer = classes > 0
                              ? Embedding(part, classes, channels, {ConstantInit(0), x.dtype()})
                              : Linear(part, channels, {.bias = false, .init = ConstantInit(0)});
      return Reshape(layer(condition), dims);
    };
    const Output normalized = x | BatchNorm("bn", own);
    const Output scaled = normalized * (from_condition("gain") + 1);
    return scaled + from_condition("bias");
  };
  return ScopedLayer(std::move(name), build, location);
}

}  // namespace belfry
