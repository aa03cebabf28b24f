// Convolutions as one matrix product, over the patches of the whole batch. Made for large filters
// on images of a few pixels.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_UNFOLDED_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_UNFOLDED_H_

#include <memory>

#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/kernel.h"

namespace belfry::internal::cpu {

// The pass as a product, with the patches in the place of x.
MatMulGeometry ProductOfPatches(ConvPass pass, const ConvGeometry& conv);

// Null if there are groups, or if the patches would take more than 32 MiB.
std::unique_ptr<Kernel> MakeUnfoldedConv(ConvPass pass, const ConvGeometry& conv, int threads);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_UNFOLDED_H_
