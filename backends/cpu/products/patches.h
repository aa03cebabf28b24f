// Convolutions as a product of the filter and a matrix with one row of inputs for each output
// pixel. Made for small filters, above all those with very few channels on one side.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_PATCHES_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_PATCHES_H_

#include <memory>

#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/kernel.h"

namespace belfry::internal::cpu {

// Takes patches of x, which suits few input channels. Null if there are groups.
std::unique_ptr<Kernel> MakeInputPatchConv(ConvPass pass, const ConvGeometry& conv, int threads);

// Takes patches of y, which suits few output channels. Null if there are groups or strides.
std::unique_ptr<Kernel> MakeOutputPatchConv(ConvPass pass, const ConvGeometry& conv, int threads);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_PATCHES_H_
