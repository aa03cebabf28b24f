// A GAN's training step, written out in two styles. Each gives the bits of a built-in trainer.
#ifndef BELFRY_EXAMPLES_BY_HAND_STEPS_H_
#define BELFRY_EXAMPLES_BY_HAND_STEPS_H_

#include "belfry/belfry.h"

namespace examples {

// As tensorpack's GAN trainer: the towers' costs are averaged, and each mean is minimized.
belfry::Trainer AveragingCosts(const belfry::GanModelDesc& model,
                               const belfry::GanOptimization& optimization,
                               const belfry::DeviceList& raw_devices,
                               const belfry::SessionOptions& session);

// As TensorFlow 1's manual towers: each computes its gradients, and their means are applied.
belfry::Trainer AveragingGradients(const belfry::GanModelDesc& model,
                                   const belfry::GanOptimization& optimization,
                                   const belfry::DeviceList& raw_devices,
                                   const belfry::SessionOptions& session);

}  // namespace examples

#endif  // BELFRY_EXAMPLES_BY_HAND_STEPS_H_
