// Products computed by oneDNN. Their Run() allocates, inside the library.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_ONEDNN_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_ONEDNN_H_

#include <memory>

#include "absl/status/statusor.h"
#include "belfry/ops/geometry.h"
#include "belfry/runtime/kernel.h"

namespace belfry::internal::cpu {

// As it has for some kernels that are larger than the image. They are hundreds of times slower.
bool OneDnnHasOnlyPlainLoops(ConvPass pass, const ConvGeometry& conv, int threads);

absl::StatusOr<std::unique_ptr<Kernel>> MakeOneDnnConv(ConvPass pass, const ConvGeometry& conv,
                                                       int threads);
absl::StatusOr<std::unique_ptr<Kernel>> MakeOneDnnMatMul(const MatMulGeometry& product,
                                                         int threads);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_ONEDNN_H_
