// Convolutions in which each channel has a filter of its own.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_DEPTHWISE_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_DEPTHWISE_H_

#include <memory>

#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/kernel.h"

namespace belfry::internal::cpu {

inline bool IsDepthwise(const ConvGeometry& conv) {
  return conv.groups > 1 && conv.in_channels == conv.groups && conv.out_channels == conv.groups;
}

// Null for any other convolution.
std::unique_ptr<Kernel> MakeDepthwiseConv(ConvPass pass, const ConvGeometry& conv, int threads);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_DEPTHWISE_H_
