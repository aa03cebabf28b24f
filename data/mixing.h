// Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019): training on mixtures of two samples.
#ifndef BELFRY_DATA_MIXING_H_
#define BELFRY_DATA_MIXING_H_

#include <cstdint>

#include "belfry/data/dataflow.h"

namespace belfry {

struct Mixing {
  struct Way {
    double probability = 0;
    double alpha = 1;  // The first sample's share is drawn from Beta(alpha, alpha).
  };
  // If their probabilities add up to more than 1, they share all samples in proportion.
  Way mixup;
  Way cutmix;
};

// Mixes each {picture, label} of a shuffled flow with another. Given the number of classes, the
// label becomes a distribution. Otherwise it is either sample's, by their shares, which gives the
// same cross-entropy on average.
DataFlow MixSamples(const DataFlow& shuffled, const Mixing& mixing, int64_t classes = 0);

}  // namespace belfry

#endif  // BELFRY_DATA_MIXING_H_
