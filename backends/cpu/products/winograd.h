// Convolutions with fewer multiplications, by Winograd's minimal filtering.
//
// The rounding error of each result depends on all pixels of its tile, also on those that its
// window leaves out. A model that must not see later pixels could see them through that.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_H_

#include <memory>

#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/kernel.h"

namespace belfry::internal::cpu {

// Whether there are no groups and no dilation, both channel counts are multiples of 16, and the
// kernel's longer side spans two or three strides.
bool WinogradApplies(const ConvGeometry& conv);

// Whether the window has a shape that serves to hide later pixels: it is not square, or the padding
// puts its result at its first or last pixel.
bool MayBeCausal(const ConvGeometry& conv);

// The expected time, as that of so many multiplications at the processor's peak.
double WinogradCost(const ConvGeometry& conv, int points, Storage storage);

// Uses `points` x `points` interpolation points, from 4 to 8. Null where it does not apply. With
// Storage::kBFloat16, which takes AVX512-BF16, the values at the points are rounded to that. A run
// whose filter is masked, which leaves a tap of zeros, takes the direct algorithm instead.
std::unique_ptr<Kernel> MakeWinogradConv(ConvPass pass, const ConvGeometry& conv, int points,
                                         int threads, Storage storage = Storage::kF32);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_H_
