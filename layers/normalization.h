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

  auto fields() { return std::tie(epsilon, scale, center, gamma_init, axes); }
};

// Over all axes but the batch, of vectors and of pictures. Other inputs need `axes`: in
// [batch, time, width], {-1} takes each position alone, and {1, 2} lets it see all the others.
Layer LayerNorm(std::string name, NormOptions options = {},
                Location location = Location::current());
// By default over all axes but the batch and the channels.
Layer InstanceNorm(std::string name, NormOptions options = {},
                   Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_NORMALIZATION_H_
