// Normalization layers. Each has gamma (ones) and beta (zeros) along the last axis.
#ifndef BELFRY_LAYERS_NORMALIZATION_H_
#define BELFRY_LAYERS_NORMALIZATION_H_

#include <optional>
#include <string>
#include <tuple>

#include "belfry/graph/builder.h"
#include "belfry/graph/initial_value.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {

enum class BatchNormMode {
  kByTower,    // By the batch in a training tower, by the moving statistics in others.
  kBatch,      // Always by the batch.
  kBatchOnly,  // Likewise, and never moves the statistics.
  kFrozen,     // Always by the moving statistics, which stay as they are.
};

struct BatchNormOptions {
  std::optional<BatchNormMode> mode;  // kByTower
  // Whether the batch is that of all training towers together, each sample counting once.
  // By default it is only where the trainer knows that a tower gets a single sample.
  std::optional<bool> sync;
  std::optional<double> momentum;  // 0.9, on the old value.
  std::optional<double> epsilon;   // 1e-5
  std::optional<bool> scale;       // true: has gamma.
  std::optional<bool> center;      // true: has beta.
  std::optional<Initializer> gamma_init;

  auto fields() { return std::tie(mode, sync, momentum, epsilon, scale, center, gamma_init); }
};

// Over all axes but the last, with the biased variance. The main training tower moves mean/EMA and
// variance/EMA, by the unbiased one, once for each application and in their order.
Layer BatchNorm(std::string name, BatchNormOptions options = {},
                Location location = Location::current());

struct NormOptions {
  std::optional<double> epsilon;  // 1e-5
  std::optional<bool> scale;      // true: has gamma.
  std::optional<bool> center;     // true: has beta.
  std::optional<Initializer> gamma_init;
  Axes axes;  // Over which the mean and the variance are taken.
  // false. Whether gamma and beta have the sizes of all axes from the first of those on, as in
  // PyTorch's LayerNorm.
  std::optional<bool> per_element;

  auto fields() { return std::tie(epsilon, scale, center, gamma_init, axes, per_element); }
};

// Over all axes but the batch, of vectors and of pictures. Other inputs need `axes`: in
// [batch, time, width], {-1} takes each position alone, and {1, 2} lets it see all the others.
Layer LayerNorm(std::string name, NormOptions options = {},
                Location location = Location::current());
// By default over all axes but the batch and the channels.
Layer InstanceNorm(std::string name, NormOptions options = {},
                   Location location = Location::current());

// Divides by the root of the mean square along the last axis. It has gamma alone, and no use for
// `center` or `axes`.
Layer RmsNorm(std::string name, NormOptions options = {}, Location location = Location::current());
// Over each sample's positions and each of `groups` runs of its channels. It has no use for `axes`.
Layer GroupNorm(std::string name, int64_t groups, NormOptions options = {},
                Location location = Location::current());

// A BatchNorm "bn" whose gamma is 1 plus the layer "gain" of the condition, and whose beta is the
// layer "bias" of it. Both start at zero. They are Embeddings of labels [batch] among `classes`, or
// without that, Linear layers without a bias of vectors [batch, size].
Layer ConditionalBatchNorm(std::string name, Output condition, int64_t classes = 0,
                           BatchNormOptions options = {}, Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_NORMALIZATION_H_
